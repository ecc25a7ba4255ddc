"""Writes a scheduled module: its grid, its items and the kernel's own code."""
