"""Symbolic range analysis over the values of a launch, and the conditions that it yields."""

from spvbuild.analysis.launch.assumptions import Assumptions
from spvbuild.analysis.launch.inputs import LaunchInputs
from spvbuild.analysis.launch.numbers import LaunchNumbers
from spvbuild.analysis.launch.polynomials import Polynomial

__all__ = ["Assumptions", "LaunchInputs", "LaunchNumbers", "Polynomial"]
