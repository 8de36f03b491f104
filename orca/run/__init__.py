"""The run loop, and record, replay, fork and rewind on top of it."""
