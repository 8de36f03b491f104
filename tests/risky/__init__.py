"""Runs that each do one risky thing, to score `orca audit --replay`. `make risky` runs them all."""
