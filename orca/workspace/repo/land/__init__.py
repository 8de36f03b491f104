"""Brings what an agent did in its private git directory back into the user's repository.

The private directory is hostile. Git never runs in it, and only data that was checked leaves it. Every
change on the host is a compare-and-swap against the state at the start of the run, under git's own lock
files, so that landing is safe beside the user's own git commands and can be repeated after a crash.
"""
