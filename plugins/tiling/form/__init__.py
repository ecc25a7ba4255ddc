"""Rewrites a copy of a kernel into loop-nest form, from which every schedule is written."""
