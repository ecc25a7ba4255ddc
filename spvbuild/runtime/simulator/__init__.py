"""A device that runs SPIR-V on NumPy, many invocations at a time.

`lowering` turns an entry point into the steps of `machine`, with one rule in `operations/` for each
instruction. `pessimism/` has other rules, and `sanitizer/` adds steps of its own. `lockstep`
runs the steps on each `batch` of a grid.

Nothing is imported here, since pytest loads `pytest_plugin` in every project.
"""
