"""What a build leaves for a launch: all that build time and run time share."""
