"""Find the recorded exchange that answers a live request, and report what differs. No I/O."""
