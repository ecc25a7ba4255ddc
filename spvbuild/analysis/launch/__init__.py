"""Ranges over what is known only at launch, and the conditions that come of them."""

from spvbuild.analysis.launch.assumptions import Assumptions
from spvbuild.analysis.launch.inputs import LaunchInputs
from spvbuild.analysis.launch.numbers import LaunchNumbers
from spvbuild.analysis.launch.polynomials import Polynomial

__all__ = ["Assumptions", "LaunchInputs", "LaunchNumbers", "Polynomial"]
