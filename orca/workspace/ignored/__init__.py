"""What snapshots leave out: dependencies, secret files and the state of git."""
