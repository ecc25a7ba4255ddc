"""Runs a kernel's adjoint as its metadata says, on host arrays, and checks it by differences."""

import inspect

import numpy as np

from spvbuild.artifact.conditions import evaluate
from spvbuild.artifact.gradients import Adjoint


def adjoint_of(kernel):
    return Adjoint.of(kernel.metadata.items())


def backward(kernel, grid, arguments, seeds, plan=-1):
    """The gradients before a launch, from those after it. The kernel's arrays come first."""
    gradients, shared = [seed.copy() for seed in seeds], {}
    value_of = _launch_values(kernel, grid, arguments)
    for step in adjoint_of(kernel).plans[plan].steps:
        launcher = kernel.derived(step.kernel)[
            tuple(evaluate(n, value_of) for n in step.grid) or grid
        ]
        while True:
            args, kwargs = list(arguments), {}
            for parameter, role, operand in step.arguments:
                if role == "scalar":
                    value = evaluate(operand, value_of)
                elif role == "work":
                    zeros = np.zeros(evaluate(operand[1], value_of), operand[0])
                    value = shared.setdefault(parameter, zeros)
                elif role == "log":
                    value = shared.setdefault("log", np.zeros(1, np.uint32))
                elif role == "gradient":
                    value = gradients[operand]
                else:
                    value = arguments[operand].copy()
                    if role == "unused" and value.dtype.kind == "f":
                        value[...] = np.nan
                (args if isinstance(parameter, int) else kwargs)[parameter] = value
            launcher(*args, **kwargs)
            if "log" not in shared or not shared["log"][0]:
                break
            shared["log"] = np.zeros(shared["log"][0], np.uint32)
    return gradients


def check_gradients(
    kernel, grid, *arguments, reference=None, plan=-1, seed=0, rtol=1e-5, step=1e-6
):
    """Compares the gradient of each array with a central difference along a random direction.

    `reference` does in NumPy what the kernel does, on arrays of f64. By default the kernel is run.
    """
    rng = np.random.default_rng(seed)
    count = sum(isinstance(each, np.ndarray) for each in arguments)
    floats = [at for at in range(count) if arguments[at].dtype.kind in "fc"]

    def random_like(array):
        parts = rng.normal(size=(2, *array.shape))
        return (parts[0] + 1j * parts[1] if array.dtype.kind == "c" else parts[0]).astype(
            array.dtype
        )

    seeds = [random_like(each) for each in arguments[:count]]

    def outputs(at, change):
        wide = {k: np.result_type(arguments[k], np.float64) for k in floats if reference}
        args = [a.astype(wide.get(k, a.dtype)) if k < count else a for k, a in enumerate(arguments)]
        args[at] += change
        (reference or kernel[grid])(*args)
        return args

    gradients = backward(kernel, grid, arguments, seeds, plan)
    for at in floats:
        direction = random_like(arguments[at])
        change = direction.astype(np.result_type(direction, np.float64)) * step
        above, below = outputs(at, change), outputs(at, -change)
        expected = sum(np.vdot(seeds[k], above[k] - below[k]).real for k in floats) / (2 * step)
        scale = np.abs(gradients[at] * direction).sum() + 1
        found = np.vdot(gradients[at], direction).real
        assert abs(found - expected) <= rtol * scale, f"argument {at}: {found} != {expected}"


def _launch_values(kernel, grid, arguments):
    entry = kernel._builds()[0].build.entries[0]
    named = dict(zip(inspect.signature(kernel[grid]).parameters, arguments, strict=False))
    counts = (*np.atleast_1d(grid).tolist(), 1, 1)[:3]

    def value_of(value):
        if value.kind == "grid":
            size = entry.workgroup[value.place[0]]
            return -(-counts[value.place[0]] // size) * size
        if value.name.startswith("grid_size."):
            return counts["xyz".index(value.name[-1])]
        return eval(value.name, {}, named)

    return value_of
