"""Answer an agent's requests from a stored run."""
