"""Puts kernels into a PyInstaller bundle. PyInstaller finds the hook here by an entry point."""

import os


def hook_folders() -> list[str]:
    """The folders in which PyInstaller finds our hook."""
    return [os.path.dirname(__file__)]
