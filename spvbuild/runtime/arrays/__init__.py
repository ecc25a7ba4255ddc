"""Arrays and images that live on a device, and the recording of work on them."""
