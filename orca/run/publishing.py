"""--publish: open a port of the sandbox on the host's loopback. Its connections go over the channel."""

import asyncio
import os
import re
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from functools import partial
from typing import TYPE_CHECKING

from orca.base.errors import OrcaError, UsageError
from orca.base.log import Log
from orca.base.options import Options
from orca.trace.notes import PublishedPort

if TYPE_CHECKING:  # options are checked before the container starts, and the recorder is loaded later
    from orca.capture.capture import CaptureContext

LOOPBACK = "127.0.0.1"
_PORTS = re.compile(r"(?:(\d{1,5}):)?(\d{1,5})", re.ASCII)


def ports_of(options: Options) -> list[tuple[int, int]]:
    """Each `[HOST_PORT:]PORT`, as the host's port and the one inside. A host port of 0 is any free one."""
    ports = []
    for text in dict.fromkeys(options.publish):
        found = _PORTS.fullmatch(text.strip())
        outside, inside = (int(found[1] or found[2]), int(found[2])) if found else (0, 0)
        if not (0 < inside < 1 << 16 and outside < 1 << 16):
            hint = f"write PORT or HOST_PORT:PORT; the address is always {LOOPBACK}"
            raise UsageError(f"--publish {text}: that is not a port", hint)
        ports.append((outside, inside))
    return ports


@asynccontextmanager
async def publish_ports(run: "CaptureContext") -> AsyncIterator[None]:
    """Listen on the host for as long as the agent runs."""
    relays: set[asyncio.Task[None]] = set()

    def accept(port: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        relays.add(task := asyncio.create_task(_relay(run, port, reader, writer)))
        task.add_done_callback(relays.discard)

    async with AsyncExitStack() as stack:
        stack.callback(lambda: [task.cancel() for task in relays])
        for outside, inside in ports_of(run.options):
            try:
                server = await asyncio.start_server(partial(accept, inside), LOOPBACK, outside)
            except OSError as error:
                message = f"--publish cannot listen on {LOOPBACK}:{outside}: {os.strerror(error.errno or 0)}"
                raise OrcaError(message, f"write --publish 0:{inside} to take any free port") from None
            stack.callback(server.close)
            bound = server.sockets[0].getsockname()[1]
            run.recorder.write(PublishedPort(port=inside, host_port=bound))
            run.log(Log("info", "publish.open", f"port {inside} inside is at http://{LOOPBACK}:{bound}"))
        yield


async def _relay(
    run: "CaptureContext", port: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    """Connect a client to a port in the sandbox. If nothing listens there yet, the client is disconnected."""
    # The proxy's ports are inside too, and through them any local user could spend the user's key.
    with closing(writer), suppress(OSError, OrcaError):
        if port not in run.dispatcher.ports:
            inner_reader, inner_writer = await asyncio.open_connection(sock=await run.sandbox.connect(port))
            with closing(inner_writer):
                await asyncio.gather(_copy(reader, inner_writer), _copy(inner_reader, writer))


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    while data := await reader.read(1 << 16):
        writer.write(data)
        await writer.drain()
    writer.write_eof()
