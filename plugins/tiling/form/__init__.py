"""Rewrites a copy of a kernel into the form that schedules are found in and written from."""
