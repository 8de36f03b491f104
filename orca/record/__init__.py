"""Write a running agent's events to its trace."""
