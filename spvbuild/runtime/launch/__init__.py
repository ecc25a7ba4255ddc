"""Launches kernels: checks the arguments, selects a module and queues the dispatch.

Indexing a `kernel.Kernel` gives a `launcher.Launcher`. A repeated call stays in `launcher`. Any
other has `arguments` checked and staged, a module and a schedule chosen by `selection`, and the
pipeline compiled by `program`.
"""
