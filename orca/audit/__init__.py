"""Findings about a run's risk, worked out from its events. Nothing here prints."""
