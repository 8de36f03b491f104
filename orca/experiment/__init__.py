"""Find out what a run does, by replaying it among made-up credentials and with a fake network.

planning.py takes the real secrets out of a replay. planting.py puts decoys.py's in their place, and watch.py
looks for them in all that leaves. Afterwards, differences.py compares the replay with what the trace claims.
"""
