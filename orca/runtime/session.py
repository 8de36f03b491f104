"""The operations that a run performs in a sandbox, sent to the supervisor over the channel."""

import base64
import posixpath
import socket
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Self

from orca.base.errors import SandboxError
from orca.base.text import printable
from orca.runtime.channel import Channel, Explain, SupervisorError
from orca.runtime.frames import Violation, field
from orca.runtime.spec import ORPHAN_SECONDS, FolderChanges, Host, Output, Traced
from orca.runtime.streams import ByteReader, ByteWriter, Process

FILE_CHUNK = 1 << 20
MAX_FILES = 10_000


class Sandbox:
    """A running supervisor, in a container or as a plain process. Use it with `async with`.

    `explain` is awaited if the stream ends by itself, and may name the cause.
    """

    def __init__(
        self,
        reader: ByteReader,
        writer: ByteWriter,
        host: Host,
        *,
        facts: dict[str, Any],
        env: Mapping[str, str],
        home: str = "/run/orca/home",
        assets: str = "/opt/orca/sandbox",
        explain: Explain | None = None,
    ) -> None:
        self._channel = Channel(reader, writer, host, explain)
        self._host = host
        self.facts = facts  # what was enforced, as JSON for `run.start`
        self.env = env  # what every process starts from: PATH, HOME, SHELL and the like
        self.home = home  # the fresh HOME inside
        self.assets = assets  # where the files of sandbox/ are inside
        self.report_socket = posixpath.join(posixpath.dirname(home), "report.sock")

    async def __aenter__(self) -> Self:
        self._channel.start()
        try:
            with _failing_to("start"):
                await self._channel.ask("hello")
        except BaseException:
            await self._channel.close()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._channel.close()

    async def listen(self, port: int = 0) -> int:
        """Pass connections to this loopback port inside to `Host.connected`. Returns the port."""
        with _failing_to(f"listen on port {port}"):
            opened: int = await self._channel.ask("listen", int, port=port)
        return port or opened

    async def listen_for_any_name(self) -> None:
        """Have each lookup reported, and a port opened whenever a traced program connects to a name."""
        self._channel.any_port = True
        await self._channel.ask("listen_for_any_name")

    async def connect(self, port: int) -> socket.socket:
        """Connect to a loopback port inside. Raises `ConnectionRefusedError` if nothing listens there."""
        stream, connection = self._channel.new_connection()
        sock = connection.hand_over()
        try:
            await self._channel.ask("connect", stream=stream, port=port)
        except BaseException as error:
            sock.close()
            if isinstance(error, SupervisorError):
                raise ConnectionRefusedError(f"port {port} in the sandbox: {error}") from None
            raise
        return sock

    async def write_files(self, files: Mapping[str, bytes]) -> None:
        """Create files, and their folders, at absolute paths inside."""
        for path, data in files.items():
            with _failing_to(f"write {printable(path)}"):
                for start in range(0, len(data) or 1, FILE_CHUNK):
                    chunk = base64.b64encode(data[start : start + FILE_CHUNK]).decode()
                    await self._channel.ask("write", path=path, data=chunk, append=start > 0)

    async def read_files(self, folder: str, limit: int) -> dict[str, bytes]:
        """The regular files under a folder inside. Any past `limit` are left out, with a warning."""
        files = {}
        with _failing_to(f"read {printable(folder)}"):
            sizes = await self._channel.ask("sizes", dict, folder=folder)
            if len(sizes) > MAX_FILES or not all(_is_entry(*entry) for entry in sizes.items()):
                raise self._channel.violated(Violation("a bad list of files"))
            for name, size in sorted(sizes.items()):
                if size <= limit:
                    files[name] = await self._read_file(posixpath.join(folder, name), size)
                    limit -= size
        if left_out := len(sizes) - len(files):
            self._host.warned(f"{left_out} of the files in {printable(folder)} were too large to keep")
        return files

    async def watch(self, folder: str, skip: Sequence[str] = ()) -> None:
        """List a folder inside, for `changes`. Mounts in it, and the subfolders in `skip`, are left out."""
        with _failing_to(f"list {printable(folder)}"):
            await self._channel.ask("watch", folder=folder, skip=list(skip))

    async def changes(self, folder: str) -> FolderChanges:
        """What has changed in a folder since `watch`."""
        with _failing_to(f"list {printable(folder)}"):
            found = await self._channel.ask("changes", dict, folder=folder)
        try:
            paths = {path: str(how) for path, how in field(found, "paths", dict).items()}
            return FolderChanges(
                field(found, "count", int), paths, [*map(str, field(found, "unwatched", list))]
            )
        except Violation as violation:
            raise self._channel.violated(violation) from None

    async def exists(self, path: str) -> bool:
        """Whether anything is at this path inside."""
        with _failing_to(f"look for {printable(path)}"):
            found: bool = await self._channel.ask("exists", bool, path=path)
        return found

    async def which(self, program: str) -> str | None:
        with _failing_to(f"look for {printable(program)}"):
            path: str | None = await self._channel.ask(
                "which", str, None, program=program, path=self.env.get("PATH", "")
            )
        return path

    async def spawn(
        self,
        argv: Sequence[str],
        *,
        env: Mapping[str, str],
        cwd: str,
        output: Output,
        terminal: tuple[int, int] | None = None,
        stdin: bool = False,
        shims: bool = True,
    ) -> Process:
        """Start a program with exactly `env`, on a terminal of (rows, columns) if one is given."""
        stream, process = self._channel.new_process(output)
        options = {"cwd": cwd, "terminal": terminal, "stdin": stdin, "shims": shims}
        with _failing_to(f"start {printable(argv[0])}"):
            await self._channel.ask("spawn", stream=stream, argv=list(argv), env=dict(env), **options)
        return process

    async def trace_next(self, receive: Traced, watch: Sequence[str] = ()) -> str | None:
        """Trace the next program to be spawned, and its descendants. Returns why not, if it cannot.

        Opens are reported for the files in `watch`, which must exist by the time of the spawn.
        """
        self._channel.on_traced = receive
        try:
            await self._channel.ask("trace", watch=list(watch))
        except SupervisorError as reason:
            return str(reason)
        return None

    async def watch_effects(self, seconds: float, skip: str, given: Sequence[str]) -> None:
        """Have the effects of commands that take this long reported, less the paths that `skip` matches.

        `given` are the user's own folders inside, which count even if they look like a cache.
        """
        with _failing_to("watch its commands"):
            await self._channel.ask("watch_effects", seconds=seconds, skip=skip, given=list(given))

    async def names_in(self, folders: Sequence[str]) -> dict[str, list[str] | None]:
        """The names in each folder inside that `watch_effects` does not skip, or None if it is no folder."""
        with _failing_to("list its folders"):
            found = await self._channel.ask("names", list, folders=list(folders))
        if len(found) != len(folders) or not all(names is None or type(names) is list for names in found):
            raise self._channel.violated(Violation("a bad list of names"))
        return {folder: names and list(map(str, names)) for folder, names in zip(folders, found, strict=True)}

    async def hold_shells(self, held: bool) -> None:
        """Start or stop keeping each new shell waiting for `release_shell`. Its report says `held`."""
        with _failing_to("hold its shells"):
            await self._channel.ask("hold", closed=held)

    async def release_shell(self, call: str, answer: tuple[int, str, str] | None) -> None:
        """Let a held shell run, or have it give this exit code, stdout and stderr instead."""
        with _failing_to("start a shell"):
            await self._channel.ask("release", call=call, answer=answer)

    async def is_busy(self) -> bool:
        """Whether any program inside is running, or waiting for a CPU or a disk."""
        with _failing_to("look at its programs"):
            busy: bool = await self._channel.ask("is_busy", bool)
        return busy

    async def activity(self, agent: str | None) -> list[Any] | None:
        """Counters that stay equal while no program runs, other than the agent if its name is given.

        None if a program is running now, or if the kernel cannot tell.
        """
        with _failing_to("look at its programs"):
            counters: list[Any] | None = await self._channel.ask("activity", list, None, program=agent)
        return counters

    async def kill_all(self) -> None:
        """End every process but the supervisor, and deliver the reports that they left."""
        with _failing_to("end its programs"):
            await self._channel.ask("kill_all")

    def if_orphaned(self, script: str | None) -> None:
        """Set the shell script that the supervisor runs if orca dies, once it has ended all programs."""
        with _failing_to("prepare for a crash"):
            self._channel.notify("if_orphaned", script=script, env=dict(self.env), seconds=ORPHAN_SECONDS)

    async def _read_file(self, path: str, size: int) -> bytes:
        parts = []
        for offset in range(0, size, FILE_CHUNK):
            wanted = min(FILE_CHUNK, size - offset)
            encoded = await self._channel.ask("read", str, path=path, offset=offset, size=wanted)
            try:
                parts.append(base64.b64decode(encoded, validate=True)[:wanted])
            except ValueError:
                raise self._channel.violated(Violation("a file that is not base64")) from None
        return b"".join(parts)


def _is_entry(name: str, size: object) -> bool:
    plain = "\0" not in name and not {"", ".", ".."} & set(name.split("/"))
    return plain and type(size) is int and size >= 0


@contextmanager
def _failing_to(action: str) -> Iterator[None]:
    try:
        yield
    except SupervisorError as reason:
        raise SandboxError(f"the sandbox could not {action}: {reason}") from None
