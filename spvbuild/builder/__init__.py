"""From a project's sources to the files that its wheel carries."""
