"""`python -m orca`."""

from orca.cli import main

main()
