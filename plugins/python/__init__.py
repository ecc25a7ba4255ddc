"""The front end for kernels in typed Python."""
