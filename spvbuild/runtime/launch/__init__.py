"""Launches kernels: checks the arguments, selects a module and queues the dispatch."""
