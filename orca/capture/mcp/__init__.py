"""The MCP capture layer: every message between the agent and its servers passes through the host.

    agent ── stdio.py, front.py ── session.py ──┬── understudy.py, player.py    the trace
                                                └── stdio.py, remote.py         the real server

`servers.py` reads a config's entries, `clients.py` knows where each agent keeps them, and `layer.py`
puts it all in place.
"""
