"""Starts the supervisor: `python -I -S boot.py RUN_FOLDER [--dns]`."""

import os
import sys

if __name__ == "__main__":
    # Last on the path, so that nothing beside this package can stand in for the standard library.
    sys.path.append(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
    sys.dont_write_bytecode = True
    from sandbox.supervisor import main

    main(sys.argv[1], dns="--dns" in sys.argv[2:])
