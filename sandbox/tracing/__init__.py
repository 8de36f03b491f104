"""Observe the agent's processes through a seccomp user-notification filter, which lets their calls through.

tracer.py runs it all. seccomp.py has the filter, caller.py reads a paused call's arguments, observer.py
decides what to report, and table.py keeps the processes and the rows that wait to be sent.
"""
