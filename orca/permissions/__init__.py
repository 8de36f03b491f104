"""What a run may mount, read, reach and spend."""
