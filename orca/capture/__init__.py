"""The sources of events beside the proxy: files, shells, MCP, typed input and hooks."""
