"""Files that a run keeps besides its snapshots, in the project's chunk store. `sets.py` is the way in."""
