"""The worst device that Vulkan allows.

`rounding` and `accuracy` implement its arithmetic on arrays. `floats` and `alignment` have its
rules for floats and for misaligned matrices, and `lowering` substitutes them for the usual rules.
"""
