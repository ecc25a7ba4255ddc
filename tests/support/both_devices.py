"""Which tests run a second time, on the simulator.

Each holds its results to NumPy or to the specification, so the two devices agree. The simulator is
pessimistic, so its kernels must rely on no more than Vulkan promises. They must also give the
sanitizer nothing to report, and rely on no false proof.
"""

from fnmatch import fnmatch

ON_BOTH = [
    "tests/lang/*",
    "tests/plugins/bounds/test_faults.py::*",
    "tests/plugins/bounds/test_zero.py::*",
    "tests/plugins/bounds/test_verdicts.py::test_rasptorch_*",
    "tests/plugins/test_aliasing.py::*",
]
ONLY_ON_VULKAN = [
    # About Mesa's limit on loops. Their million iterations in one invocation would take minutes.
    "*::test_a_long_loop_*",
    "*::test_a_cut_is_seen_*",
    "*::test_one_invocation_sums_many_*",
    "*::test_other_drivers_pay_nothing_*",
    # About Mesa's limit on nesting.
    "*::test_a_long_chain*",
    # About what only the simulator has.
    "*::test_breakpoint_does_nothing_on_a_real_device",
    "*::test_what_the_device_lacks_is_named",
    # Nothing runs on the chosen device.
    *(f"tests/lang/test_{name}.py::*" for name in ("typing", "wheels", "errors", "matrices")),
    "*::test_misuse_is_a_compile_error",
]


def runs_on_both(test_id):
    is_listed, is_excepted = (
        any(fnmatch(test_id, pattern) for pattern in patterns)
        for patterns in (ON_BOTH, ONLY_ON_VULKAN)
    )
    return is_listed and not is_excepted
