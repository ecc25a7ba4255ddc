"""Workarounds for Mesa's CPU driver (llvmpipe)."""
