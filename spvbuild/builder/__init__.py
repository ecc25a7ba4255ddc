"""Builds a project's sources into the files that its wheel carries."""
