"""The manifest and its encoding, which are all that build time and run time share."""
