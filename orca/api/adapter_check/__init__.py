"""`orca adapter check`: a task, a scripted model that any agent can use, and what its traces show."""
