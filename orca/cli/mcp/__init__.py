"""`orca mcp`. `tools` says what an agent may ask for, and `server` answers it."""

from typing import Annotated

from typer import Option

from orca.cli.app import command
from orca.cli.console import Console


@command("mcp")
def mcp(
    console: Console,
    max_turns: Annotated[
        int, Option(metavar="N", min=1, help="Stop each fork after this many live calls.")
    ] = 50,
    max_cost: Annotated[
        float, Option(metavar="USD", min=0, help="Stop each fork once it has cost this much.")
    ] = 5,
) -> None:
    """Serve this folder's runs to an agent, as MCP tools over stdio."""
    import anyio

    from orca.cli.mcp.server import serve

    anyio.run(serve, [f"--max-turns={max_turns}", f"--max-cost={max_cost}"])
