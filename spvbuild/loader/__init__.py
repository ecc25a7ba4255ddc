"""`load` and `kernel`, which find a kernel's artifact or call the builder just in time."""
