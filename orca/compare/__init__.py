"""Fork runs onto several models, judge each fork, and add up the results."""
