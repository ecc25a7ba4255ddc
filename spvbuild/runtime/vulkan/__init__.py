"""The Vulkan device. Importing any of its modules opens the Vulkan loader."""
