"""A device that runs SPIR-V on NumPy, many invocations at a time.

`device` implements the runtime's interface. `lowering` turns an entry point into the steps of
`machine`, with one rule in `operations/` for each instruction. `pessimism/` replaces some rules,
and `sanitizer/` and `traffic` add steps. `program` runs the steps on each `batch` of a grid.

Nothing is imported here, since pytest loads `pytest_plugin` in every project.
"""
