"""The agent's HOME in the user's own runs: what it is given of their setup, and what comes back from it."""
