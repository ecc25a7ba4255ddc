"""Ranges over what is known only at launch, and the conditions that come of them."""

from spvbuild.analysis.launch.numbers import LaunchNumbers, condition_of
from spvbuild.analysis.launch.polynomials import Polynomial

__all__ = ["LaunchNumbers", "Polynomial", "condition_of"]
