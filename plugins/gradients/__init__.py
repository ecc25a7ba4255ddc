"""The `gradients` pass: derives a kernel's adjoint, by reverse-mode differentiation."""

from __future__ import annotations

from spvbuild.plugin import Pass, Unit, hookimpl


@hookimpl
def spvbuild_passes() -> list[Pass]:
    """Declare the pass, which sees a kernel once it is folded."""
    return [Pass("gradients", _run, after=["folding"], required=True)]


def _run(unit: Unit) -> None:
    if unit.is_differentiable:
        from spvbuild_plugins.gradients.plans import derive_adjoint  # Few kernels are.

        derive_adjoint(unit)
