"""What varies between two runs of each agent, beyond what varies for all."""
