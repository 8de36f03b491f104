"""The folder that an agent works in: its snapshots, and what is mounted around it."""
