"""`orca mcp`. `tools` says what an agent may ask for, and `server` answers it."""

from orca.cli.app import command
from orca.cli.console import Console


@command("mcp")
def mcp(console: Console) -> None:
    """Serve this folder's runs to an agent, as MCP tools over stdio."""
    import anyio

    from orca.cli.mcp.server import serve

    anyio.run(serve)
