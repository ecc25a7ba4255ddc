"""Reverse-mode differentiation at run time: `Tape`.

The `tape` makes an entry for each effect: `launches` runs the adjoints that the `gradients` pass
built, and `operations` has the derivatives of array operations. `saving` keeps the values that
entries need, and `store` holds the gradients while the entries are reversed.
"""
