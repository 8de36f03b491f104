"""A client on the official SDK: `client.py CONFIG`. It uses each server in turn, and prints what it got."""

import asyncio
import hashlib
import json
import os
import sys
from pathlib import Path

from mcp import Client, StdioServerParameters
from mcp.client.sse import sse_client
from mcp.shared.exceptions import MCPError
from mcp_types import ElicitResult


async def consent(context, params):
    return ElicitResult(action="accept", content={"answer": os.environ.get("ANSWER", "yes")})


async def use(name, entry):
    if "command" in entry:
        server = StdioServerParameters(command=entry["command"], args=entry["args"])
    else:
        server = sse_client(entry["url"]) if entry["type"] == "sse" else entry["url"]
    mode = entry.get("mode", "auto")
    async with Client(server, mode=mode, elicitation_callback=consent) as client:

        async def progress(done, total, message):
            print(name, "progress", message)

        async def call(tool, **arguments):
            if tool == os.environ.get("SKIP"):
                return
            (content,) = (await client.call_tool(tool, arguments, progress_callback=progress)).content
            print(name, getattr(content, "text", None) or hashlib.sha256(content.data.encode()).hexdigest())

        print(name, len((await client.list_tools()).tools), "tools")
        await call("add", text=os.environ.get("NOTE", "milk"))
        await call("add", text="milk")
        await call("picture")
        await call("whoami")
        if entry.get("asks"):
            await call("confirm")
        if entry.get("listens"):
            async with client.listen(tools_list_changed=True) as changes:
                await call("announce")
                print(name, type(await anext(aiter(changes))).__name__)
        if entry.get("crashes"):
            await call("save", path="notes.txt")
            await call("crash")


async def main():
    for name, entry in json.loads(Path(sys.argv[1]).read_text())["mcpServers"].items():
        try:
            await use(name, entry)
        except* MCPError as errors:
            while isinstance(errors, ExceptionGroup):
                errors = errors.exceptions[0]
            print(name, "failed:", errors)


asyncio.run(main())
