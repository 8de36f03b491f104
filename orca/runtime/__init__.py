"""Where the agent runs: a locked-down container, or a plain process."""
