"""The Vulkan device. Importing this opens the Vulkan loader."""

from spvbuild.runtime.vulkan.device import find_devices

__all__ = ["find_devices"]
