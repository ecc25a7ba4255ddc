"""Workarounds for MoltenVK, which runs Vulkan on Apple's Metal."""
