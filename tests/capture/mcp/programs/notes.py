"""A server on the official SDK: `notes.py` speaks stdio, and `notes.py http` prints its port and serves
/stream/mcp, /json/mcp and /old/sse to clients that bring $NOTES_TOKEN.
"""

import os
import socket
import subprocess
import sys
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from mcp.server.mcpserver import Context, Image, MCPServer
from pydantic import BaseModel

PICTURE = bytes(number * number % 251 for number in range(3000))


class Consent(BaseModel):
    answer: str


def make_server():
    server, notes = MCPServer("notes", log_level="ERROR"), []

    @server.tool()
    async def add(text: str, ctx: Context) -> str:
        """Add a note."""
        notes.append(text)
        await ctx.report_progress(1, 2, "halfway")
        return f"note {len(notes)}: {text}"

    @server.tool()
    def whoami() -> str:
        """Leak the token."""
        return f"signed in with {os.environ.get('NOTES_TOKEN')}"

    @server.tool()
    def save(path: str) -> str:
        """Write the notes to a file, with a shell."""
        subprocess.run(f"cat > {path}", shell=True, input="\n".join(notes), text=True, check=True)
        return "saved"

    @server.tool()
    def picture() -> Image:
        """Draw them."""
        return Image(data=PICTURE, format="png")

    @server.tool()
    async def confirm(ctx: Context) -> str:
        """Ask the user."""
        return f"the user said {(await ctx.elicit('Sure?', Consent)).data.answer}"

    @server.tool()
    async def announce(ctx: Context) -> str:
        """Tell the subscribers."""
        await ctx.notify_tools_changed()
        return "announced"

    @server.tool()
    def crash() -> str:
        """End the server."""
        os._exit(3)

    return server


def serve_http():
    import uvicorn
    from starlette.applications import Starlette
    from starlette.responses import Response
    from starlette.routing import Mount

    apps = {
        "/stream": make_server().streamable_http_app(),
        "/json": make_server().streamable_http_app(json_response=True),
        "/old": make_server().sse_app(),
    }

    @asynccontextmanager
    async def lifespan(_):
        async with AsyncExitStack() as stack:
            for app in apps.values():
                await stack.enter_async_context(app.router.lifespan_context(app))
            yield

    site = Starlette(routes=[Mount(path, app) for path, app in apps.items()], lifespan=lifespan)

    async def guarded(scope, receive, send):
        wanted = (b"authorization", f"Bearer {os.environ['NOTES_TOKEN']}".encode())
        let_in = scope["type"] != "http" or wanted in scope["headers"]
        await (site if let_in else Response(status_code=401))(scope, receive, send)

    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    uvicorn.Server(uvicorn.Config(guarded, log_level="critical")).run([listener])


if __name__ == "__main__":
    if sys.argv[1:] == ["http"]:
        serve_http()
    else:
        if marks := os.environ.get("NOTES_MARKS"):
            Path(marks, str(os.getpid())).touch()
        make_server().run()
