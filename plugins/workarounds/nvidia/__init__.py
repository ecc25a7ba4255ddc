"""Workarounds for NVIDIA's own driver."""
