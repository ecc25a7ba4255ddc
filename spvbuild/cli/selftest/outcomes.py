"""Runs one check on the device and on the simulator, and describes what went wrong."""

from __future__ import annotations

import io
from collections.abc import Iterator, Mapping
from contextlib import redirect_stderr
from typing import NamedTuple

import numpy as np

from spvbuild.cli.selftest.checks import Check, Comparison, Failure, Result, Skip
from spvbuild.errors import MissingFeatures
from spvbuild.runtime.device.interface import Device
from spvbuild.runtime.devices import chosen_device, use_device

PASSED, FAILED, SKIPPED = "ok", "FAILED", "skipped"
_MAX_DETAILS = 6
_THE_REST = "the rest"
_Results = Mapping[str, Result]


class Outcome(NamedTuple):
    status: str
    note: str = ""
    details: tuple[str, ...] = ()


def outcome_of(check: Check, device: Device, simulator: Device) -> Outcome:
    results = _results(check, device)
    skips = [result for result in results.values() if isinstance(result, Skip)]
    if len(skips) == len(results):
        return Outcome(SKIPPED, "; ".join(skip.reason for skip in skips))
    note = "; ".join(f"skipped {skip.label}, as {skip.reason}" for skip in skips)
    if not (faults := list(_faults(results, _results(check, simulator)))):
        return Outcome(PASSED, note)
    more = [f"and {len(faults) - _MAX_DETAILS} more"] * (len(faults) > _MAX_DETAILS)
    return Outcome(FAILED, note, tuple("\n".join(faults[:_MAX_DETAILS] + more).splitlines()))


def _results(check: Check, device: Device) -> _Results:
    results: dict[str, Result] = {}
    before = chosen_device()
    use_device(device)
    try:
        if missing := [feature for feature in check.needs if not device.has(feature)]:
            raise MissingFeatures(check.name, device.name, missing)
        # The build warns that matrices need Vulkan 1.3, which is no news about the device.
        with np.errstate(all="ignore"), redirect_stderr(io.StringIO()):
            for result in check.run():
                results[result.label] = result
    except MissingFeatures as error:
        results[_THE_REST] = Skip(_THE_REST, f"the device lacks {', '.join(error.needs)}")
    except Exception as error:  # Whatever it is, it belongs in the report, and others may pass.
        results[_THE_REST] = Failure("the check", error)
    finally:
        use_device(before)
    return results


def _faults(results: _Results, simulated: _Results) -> Iterator[str]:
    for label, result in results.items():
        if fault := _fault(result, simulated.get(label)):
            yield fault
    for label, result in simulated.items():
        is_new = label not in results or not _fault(results[label])
        if is_new and (fault := _fault(result)):
            yield f"on the simulator, {fault}"


def _fault(result: Result, simulated: Result | None = None) -> str:
    """Empty if nothing is wrong."""
    if isinstance(result, Skip):
        return ""
    if isinstance(result, Failure):
        return f"{result.label} raised {type(result.error).__name__}: {result.error}"
    with np.errstate(all="ignore"):
        if not len(wrong := result.wrong()):
            return ""
        found, expected = np.broadcast_arrays(result.found, result.expected)
        at = wrong[result.errors().flat[wrong].argmax() if result.ulps else 0]
        where = ", ".join(f"{name} = {each.flat[at]!s}" for name, each in result.operands.items())
        where = where or f"element {list(map(int, np.unravel_index(at, found.shape)))}"
        text = f"{result.label}: {len(wrong)} of {found.size} wrong. For {where} it gives"
        text += f" {found.flat[at]!s} and NumPy {expected.flat[at]!s}"
        if result.ulps:
            text += f" ({result.errors().flat[at]:.3g} ULP apart, {result.ulps:g} allowed)"
        if isinstance(simulated, Comparison):
            text += f". The simulator is {'wrong too' if len(simulated.wrong()) else 'right'}"
    return f"{text}."
