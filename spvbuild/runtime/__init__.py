"""Runs built kernels on a device, on NumPy arrays and device arrays."""
