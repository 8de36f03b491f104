"""The run loop, and record, replay, fork and compare on top of it."""
