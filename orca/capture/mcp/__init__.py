"""Record and replay MCP. Every message between the agent and its servers passes through the host.

configs.py reads the servers' entries, and clients.py knows where each agent keeps them. wiring.py points the
agent at orca in their place. A message then comes in by stdio_transport.py or http_transport.py, and
mcp_session.py records it and has it answered, from the trace or by the real server.
"""
