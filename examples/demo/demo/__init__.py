"""Two Python kernels, shipped in a pure wheel."""
