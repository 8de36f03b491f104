"""Start the agent, and record or replay its standard input: keys on a terminal, or a pipe."""
