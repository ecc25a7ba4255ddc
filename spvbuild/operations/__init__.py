"""NumPy's operations on device arrays, as Python kernels that are compiled on first use.

A `DeviceArray` reaches this package by name, from `runtime/arrays/operators.py`, and only through
the functions below.
"""

from spvbuild.operations.dispatch import call_function, call_operator, call_ufunc, compare_structs
from spvbuild.operations.elementwise import assign, fill
from spvbuild.operations.indexing import get_items, set_items

__all__ = [
    "assign",
    "call_function",
    "call_operator",
    "call_ufunc",
    "compare_structs",
    "fill",
    "get_items",
    "set_items",
]
