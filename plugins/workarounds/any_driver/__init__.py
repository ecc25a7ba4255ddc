"""Pipeline passes for behaviour that Vulkan allows in any driver."""
