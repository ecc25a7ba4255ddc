"""`python -m spvbuild`."""

from spvbuild.cli import main

main()
