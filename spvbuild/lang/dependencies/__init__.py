"""Tracks a kernel's dependencies: the values that it read from the Python around it.

The compiler tells the `recorder` of each read, which becomes an access path (`paths`) and a
`snapshots.Snapshot`. Each launch tests `guards`; a wheel stores `fingerprints` for its first call.
"""
