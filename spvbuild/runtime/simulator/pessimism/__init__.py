"""The worst device that Vulkan allows.

`rounding` and `accuracy` have its arithmetic, on arrays. `floats` and `alignment` make rules of
that and of misaligned matrices, and `lowering` puts them in place of the ordinary rules.
"""
