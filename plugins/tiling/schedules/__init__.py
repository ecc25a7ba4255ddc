"""One module for each kind of schedule. Each finds where it applies, and writes it."""
