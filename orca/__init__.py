"""Record an AI coding agent in a sandbox, replay it offline, fork it onto another model."""
