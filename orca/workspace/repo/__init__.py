"""The user's git repository, and the private copy in which the agent works."""
