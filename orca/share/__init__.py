"""Handing a run over, taking one in, scrubbing one and removing old ones. See docs/sharing.md."""
