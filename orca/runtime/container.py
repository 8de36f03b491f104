"""A sandbox in a container, from its creation to its removal."""

import asyncio
import os
import re
import secrets
import socket
import struct
import threading
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, suppress
from typing import Any

from orca.base.errors import SandboxError
from orca.base.notices import left_out_once
from orca.runtime import lockdown, postmortem
from orca.runtime.disk import DiskWatch
from orca.runtime.engine import UNSHARED, Engine, engine_errors, open_engine
from orca.runtime.host_image import host_rootfs
from orca.runtime.images import image_rootfs
from orca.runtime.mounts import check_mounts, check_workdir, within
from orca.runtime.own_mounts import own_mounts
from orca.runtime.session import Sandbox
from orca.runtime.spec import HOST_IMAGE, Host, Spec
from orca.runtime.sweep import owner_labels, reaper, remove_container

_HEADER = struct.Struct(">BxxxI")
_STDOUT = 1
_TAIL = 4096
_HANDSHAKE_SECONDS = 120
_DISK_SECONDS = 0.25
_READ_BUFFER = 1 << 20


@asynccontextmanager
async def open_container(
    spec: Spec, host: Host, meanwhile: Callable[[], object] = lambda: None
) -> AsyncIterator[Sandbox]:
    """Start a locked-down container. It is removed on exit, and also if this process is killed.

    `meanwhile` is called while the engine starts the container, to overlap other work with that wait.
    """
    check_workdir(spec.workdir)
    check_mounts(spec.mounts, spec.workdir)
    container = _Container(spec)
    # With one worker, the removal queues behind a start that was cancelled half-way.
    worker = ThreadPoolExecutor(1, "orca-engine")
    try:
        await asyncio.wrap_future(worker.submit(container.create))
        starting = worker.submit(container.start)
        meanwhile()
        await asyncio.wrap_future(starting)
        for guard in container.dropped:
            host.warned(f"this engine does not enforce {guard}")
        for what, remedy in container.left_out:
            if notice := left_out_once(what, remedy):
                host.warned(notice)
        reader, writer = await asyncio.open_unix_connection(sock=container.channel.dup(), limit=_READ_BUFFER)
        output = AttachedOutput(reader)

        async def explain() -> SandboxError:
            return await asyncio.to_thread(container.explain, output.stderr)

        session = Sandbox(output, writer, host, facts=container.facts, env=container.env, explain=explain)
        async with AsyncExitStack() as stack:
            stack.callback(writer.close)
            try:
                async with asyncio.timeout(_HANDSHAKE_SECONDS):
                    await stack.enter_async_context(session)
                    await _check_shared(session, spec)
            except TimeoutError:
                raise SandboxError("the sandbox did not answer", "`orca doctor` checks the engine") from None
            yield session
    finally:
        removal = asyncio.wrap_future(worker.submit(container.remove))
        worker.shutdown(wait=False)
        if problem := await asyncio.shield(removal):
            host.warned(f"{problem.message}; `orca gc` removes it later")


class _Container:
    """Makes the blocking engine calls for one container."""

    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        self._name = _new_name()
        self._undo = ExitStack()
        self._stopped_for: SandboxError | None = None
        self._engine: Engine
        self.facts: dict[str, Any] = {}
        self.env: dict[str, str] = {}
        self.dropped: list[str] = []
        self.left_out: list[tuple[str, str]] = []
        self.channel: socket.socket
        self._has_overlays = False

    def create(self, overlays: bool = True) -> None:
        """Create the container, unless the engine would leave out a guard that the run needs."""
        spec = self._spec
        engine = self._engine = self._undo.enter_context(open_engine())
        lockdown.check_engine(engine, spec)
        spec.scratch.mkdir(parents=True, exist_ok=True)
        with engine_errors("start the sandbox"):
            is_host = spec.image == HOST_IMAGE or (spec.image is None and engine.local)
            rootfs = host_rootfs(engine, spec) if is_host else image_rootfs(engine, spec)
            engine = engine.with_owner(rootfs.runs_as, spec.scratch, owner_labels(spec.run_id))
            own = own_mounts(engine, spec, rootfs.mounts, self._undo, overlays=overlays)
            config = lockdown.container_config(engine, spec, rootfs, own)
            self._undo.enter_context(reaper(self._name))
            self._undo.callback(remove_container, engine, self._name)
            created = engine.api.create_container_from_config(config, self._name)  # type: ignore[no-untyped-call]
            self.dropped = lockdown.dropped_guards(engine, spec, created.get("Warnings") or ())
            if self.dropped and not spec.may_drop_guards:
                raise lockdown.unguarded(self.dropped)
            self._watch_disk()
        self.facts = lockdown.facts(engine, spec, rootfs, self.dropped)
        self.env = lockdown.base_env(rootfs) | own.env
        self._has_overlays = bool(own.overlays)
        remedy = "put a copy without it in the project, and name that in the tool's command"
        self.left_out = own.left_out + [(f"{path}, which holds a key", remedy) for path in rootfs.withheld]

    def start(self) -> None:
        """Start what was created. If the engine cannot mount an overlay, start again without the caches."""
        try:
            with engine_errors("start the sandbox"):
                self.channel = self._attach()  # first, so that the container always exits when orca does
                self._engine.api.start(self._name)
        except SandboxError as error:
            if not (self._has_overlays and re.search("volume|overlay", error.message)):
                raise
            if problem := self.remove():
                raise problem from error
            self._name = _new_name()
            self.create(overlays=False)
            self.start()

    def explain(self, stderr: bytes) -> SandboxError:
        """Explain why the container ended unexpectedly."""
        return self._stopped_for or postmortem.explain(self._engine, self._name, self._spec.limits, stderr)

    def remove(self) -> SandboxError | None:
        """Undo `create`. An error is returned and not raised, so that it cannot hide the run's result."""
        try:
            with engine_errors(f"remove the container {self._name}"):
                self._undo.close()
        except SandboxError as error:
            return error
        return None

    def _attach(self) -> socket.socket:
        streams = dict.fromkeys(("stdin", "stdout", "stderr", "stream"), 1)
        stream: Any = self._engine.api.attach_socket(self._name, streams)
        self._undo.callback(stream._response.close)
        return self._undo.enter_context(socket.socket(fileno=os.dup(stream.fileno())))

    def _watch_disk(self) -> None:
        spec = self._spec
        folders = [
            spec.folder,
            spec.trace,
            spec.scratch,
            spec.home,
            *(m.source for m in spec.mounts if m.writable),
        ]
        watch = DiskWatch([folder for folder in folders if folder], spec.limits.disk)
        done = threading.Event()

        def poll() -> None:
            while not done.wait(_DISK_SECONDS):
                if problem := watch.check():
                    self._stopped_for = problem
                    with suppress(SandboxError), engine_errors("stop the sandbox"):
                        self._engine.api.kill(self._name)

        threading.Thread(target=poll, name="orca-disk", daemon=True).start()
        self._undo.callback(done.set)


def _new_name() -> str:
    return f"orca-{secrets.token_hex(6)}"


async def _check_shared(session: Sandbox, spec: Spec) -> None:
    """Check that the workdir is really mounted. An engine in a VM may silently mount an empty folder."""
    # Look for a file that is not a mount point, since the engine creates those in an empty folder too.
    with os.scandir(spec.folder) as entries:
        paths = (f"{spec.workdir}/{entry.name}" for entry in entries if entry.name.isascii())
        witness = next((p for p in paths if not any(within(m.target, p) for m in spec.mounts)), None)
    with ExitStack() as undo:
        if witness is None:
            nonce = spec.folder / f".orca-{secrets.token_hex(6)}"
            nonce.touch(exist_ok=False)
            undo.callback(nonce.unlink)
            witness = f"{spec.workdir}/{nonce.name}"
        if not await session.exists(witness):
            raise SandboxError(
                f"the engine cannot see {spec.folder}: it is empty inside the sandbox",
                UNSHARED,
            )


class AttachedOutput:
    """Splits the engine's attach stream. Returns stdout, and keeps the end of stderr to explain a crash."""

    def __init__(self, reader: asyncio.StreamReader) -> None:
        self._reader = reader
        self._stream = _STDOUT
        self._left = 0
        self.stderr = b""

    async def read(self, n: int) -> bytes:
        """Up to `n` bytes of stdout, or none at its end."""
        while True:
            while not self._left:
                try:
                    self._stream, self._left = _HEADER.unpack(await self._reader.readexactly(_HEADER.size))
                except asyncio.IncompleteReadError:
                    return b""
            data = await self._reader.read(min(n, self._left))
            self._left -= len(data)
            if self._stream == _STDOUT or not data:
                return data
            self.stderr = (self.stderr + data)[-_TAIL:]
