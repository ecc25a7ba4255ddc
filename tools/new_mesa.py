"""The old name of `python tools/on_driver.py new-mesa`."""

import subprocess
import sys

import on_driver

raise SystemExit(subprocess.call(sys.argv[1:], env=on_driver.environment("new-mesa")))
