"""Finds the kernels in a project's modules, which a child process imports."""
