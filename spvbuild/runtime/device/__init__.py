"""The device interface, and what all devices share: streams, faults and views of memory."""
