"""The functions and methods that kernels can call. Importing a module here registers its own."""
