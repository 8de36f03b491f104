"""Answer git's remote helper (sandbox/git_remote.py): from a granted remote, from the recording, or with no.

Each push is a note in the trace. The replies, which name the remote's branches and hold its objects, are
kept in the run's `workspace/` folder for the user's own replays, and are not exported.
"""

import asyncio
import json
import re
import shutil
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field, ValidationError

from orca.base.errors import OrcaError
from orca.base.log import Log
from orca.capture.capture import Capture, CaptureContext
from orca.runtime.spec import Dialed
from orca.trace.events import Divergence
from orca.trace.notes import GitRemoteUse
from orca.workspace import nofollow
from orca.workspace.repo.hostgit import HostGit
from orca.workspace.repo.transport import Reply, Transport, Update

FOLDER = "workspace/git-remotes"
MAX_PACK = 2 << 30
MAX_CALLS = 10_000
_CALLS = f"{FOLDER}/calls.jsonl"
_ADDRESS = ".orca-git-remotes"
_MAX_REQUEST = 16 << 20

_Id = Annotated[str, Field(pattern=r"^[0-9a-f]{40}$")]
_Text = Annotated[str, Field(pattern=r"^[^\x00-\x1f\x7f]*$", max_length=4096)]


class _Update(BaseModel, defer_build=True):
    ref: Annotated[str, Field(pattern=r"^refs/[^\x00-\x20\x7f:*]+$", max_length=4096)]
    id: _Id | Literal[""]
    force: bool


class _Request(BaseModel, defer_build=True):
    """What the helper asks. It comes from the sandbox, so each field is checked before git sees it."""

    action: Literal["list", "list-for-push", "missing", "fetch", "push"]
    remote: _Text
    url: _Text
    ids: list[_Id] = []
    haves: list[_Id] = Field([], exclude=True)
    updates: list[_Update] = []
    options: dict[str, list[_Text]] = {}

    @property
    def pushes(self) -> bool:
        """Whether it is a part of a push."""
        return self.action not in ("list", "fetch")

    def is_like(self, other: "_Request") -> bool:
        """Whether it is the same request, but for the ids of commits, which differ from run to run."""
        mine, others = (
            (each.action, each.url, [(u.ref, u.force, not u.id) for u in each.updates])
            for each in (self, other)
        )
        return mine == others and (self.action != "fetch" or bool({*self.ids} & {*other.ids}))


class _Call(BaseModel, defer_build=True):
    """A request and its reply, as they are stored. A fetch's pack is in a file named after `number`."""

    number: int
    request: _Request
    reply: Reply
    granted: bool


class GitRemoteCapture(Capture):
    """Only a recording reaches a remote, and only one that --allow-push names."""

    def __init__(self, context: CaptureContext) -> None:
        super().__init__(context)
        parent = context.parent
        self._recorded = _stored_calls(parent.trace.dir) if parent and context.permissions.project else []
        self._live_ids: dict[str, str] = {}  # by the id that the recording pushed in its place
        self._granted = context.git.granted
        self._transports: dict[str, Transport] = {}
        self._one_at_a_time = asyncio.Lock()
        self._calls = 0

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Listen in the sandbox, and tell the helper where."""
        context, tasks = self.context, set[asyncio.Task[None]]()

        def accept(sock: socket.socket, _: Dialed) -> None:
            tasks.add(task := asyncio.create_task(self._serve(sock)))
            task.add_done_callback(tasks.discard)

        port = await context.sandbox.listen()
        urls = {url for remote in self._granted for url in (*remote.fetch_urls, *remote.push_urls)}
        urls |= {call.request.url for call in self._recorded if call.granted}
        context.launch.files[_ADDRESS] = json.dumps({"port": port, "urls": sorted(urls)}).encode()
        if urls:
            context.launch.env.setdefault("GIT_LFS_SKIP_PUSH", "1")  # the host uploads LFS objects
        context.dispatcher.ports[port] = accept
        try:
            yield
        finally:
            del context.dispatcher.ports[port]
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _serve(self, sock: socket.socket) -> None:
        reader, writer = await asyncio.open_connection(sock=sock, limit=_MAX_REQUEST)
        with closing(writer), suppress(ConnectionError):
            async with self._one_at_a_time:
                pack = self.context.git.scratch / "transfer.pack"
                try:
                    request = _Request.model_validate_json(await reader.readline())
                    await _receive(reader, pack)
                    reply = await self._answer(request, pack)
                except (ValueError, OSError, OrcaError) as error:
                    why = "the request is malformed" if isinstance(error, ValidationError) else error
                    request, reply = None, Reply(False, [], f"orca: the remote was not reached: {why}\n")
                writer.write(json.dumps(asdict(reply)).encode() + b"\n")
                if request and request.action == "fetch" and reply.ok:
                    with pack.open("rb") as file:
                        while chunk := file.read(1 << 20):
                            writer.write(chunk)
                            await writer.drain()
                await writer.drain()

    async def _answer(self, request: _Request, pack: Path) -> Reply:
        """`pack` holds what the helper sent, and afterwards what a fetch brought."""
        if self._calls >= MAX_CALLS:
            raise OrcaError(f"a run may make {MAX_CALLS:,} requests to remotes")
        transport = None
        if not self.context.live:
            reply, granted = self._replay(request, pack)
        elif transport := self._transport(request):
            reply, granted = await self._ask_remote(transport, request, pack), True
        else:
            reply, granted = Reply(False, [], f"orca: {self._refusal(request)}\n"), False
        self._store(_Call(number=self._calls, request=request, reply=reply, granted=granted), pack)
        if request.action in ("fetch", "push") or not reply.ok:
            self._note(request, reply, "remote" if transport else "trace" if granted else "refused")
        return reply

    def _transport(self, request: _Request) -> Transport | None:
        """The way to the URL that the request's remote had when the run began, if it is granted."""
        for remote in self._granted:
            if url := (remote.push_urls if request.pushes else remote.fetch_urls).get(request.url):
                if url not in self._transports:
                    folder = self.context.git.scratch / f"remote-{len(self._transports)}"
                    self._transports[url] = Transport(HostGit(self.context.folder), remote, url, folder)
                return self._transports[url]
        return None

    async def _ask_remote(self, transport: Transport, request: _Request, pack: Path) -> Reply:
        match request.action:
            case "missing":  # only stored, for a replay to answer with
                return Reply(True, request.ids)
            case "fetch":
                return await transport.fetch(request.ids, request.haves, pack)
            case "push":
                await asyncio.to_thread(self.context.git.keep_lfs_objects)
                updates = [Update(each.ref, each.id, each.force) for each in request.updates]
                return await transport.push(updates, request.options, pack)
        return await transport.list_refs(for_push=request.pushes)

    def _refusal(self, request: _Request) -> str:
        what = f"{'pushing to' if request.pushes else 'fetching from'} {request.remote}"
        if self.context.parent:
            return f"{what} is refused: only a recording can be given --allow-push"
        if request.remote in self.context.permissions.push_remotes:
            return f"{what} is refused: --allow-push grants only the URL that the project's remote began with"
        return f"{what} is not allowed in this run; the user can record with --allow-push {request.remote}"

    def _replay(self, request: _Request, pack: Path) -> tuple[Reply, bool]:
        """The first recorded reply to such a request that is still unused, with this run's commit ids."""
        call = next((call for call in self._recorded if request.is_like(call.request)), None)
        if call is None or self.context.parent is None:
            detail = f"git {request.action} at {request.remote} is not in the recording"
            self.recorder.write(Divergence(level="major", rung=4, detail=detail, source_seq=-1))
            return Reply(False, [], f"orca: {detail}, and a replay reaches no remote\n"), False
        self._recorded.remove(call)
        if request.action == "fetch" and call.reply.ok:
            shutil.copyfile(self.context.parent.trace.dir / FOLDER / f"{call.number}.pack", pack)
        pairs = zip(call.request.updates, request.updates, strict=True)
        self._live_ids |= {old.id: new.id for old, new in pairs}
        lines = [
            re.sub(r"^\w{40}", lambda old: self._live_ids.get(old[0], old[0]), x) for x in call.reply.lines
        ]
        return Reply(call.reply.ok, lines, call.reply.message), call.granted

    def _store(self, call: _Call, pack: Path) -> None:
        self._calls += 1
        run_dir = self.recorder.writer.dir
        (run_dir / FOLDER).mkdir(0o700, exist_ok=True)
        if call.request.action == "fetch" and call.reply.ok:
            shutil.copyfile(pack, run_dir / FOLDER / f"{call.number}.pack")
        with (run_dir / _CALLS).open("a") as calls:
            calls.write(json.dumps(call.model_dump()) + "\n")

    def _note(self, request: _Request, reply: Reply, source: str) -> None:
        accepted = {line.removeprefix("ok ") for line in reply.lines}
        note = GitRemoteUse(
            action="push" if request.pushes else "fetch",
            remote=request.remote,
            refs={each.ref: each.id for each in request.updates},
            forced=any(each.force for each in request.updates) or "cas" in request.options,
            dry_run="true" in request.options.get("dry-run", ()),
            ok=reply.ok and all(each.ref in accepted for each in request.updates),
            source=source,
        )
        self.recorder.write(note)
        if source == "refused" and self.context.live:
            self.context.log(Log("warn", "git.refused", self._refusal(request)))


async def _receive(reader: asyncio.StreamReader, pack: Path) -> None:
    with pack.open("wb") as file:
        while chunk := await reader.read(1 << 20):
            if file.tell() > MAX_PACK:
                raise OrcaError(f"a push may hold {MAX_PACK >> 30} GiB")
            file.write(chunk)


def _stored_calls(run_dir: Path) -> list[_Call]:
    """A run that was killed may have half a line at the end."""
    lines = (nofollow.read_path(run_dir, _CALLS.encode(), 1 << 30) or b"").split(b"\n")[:-1]
    try:
        return [_Call.model_validate(json.loads(line)) for line in lines]
    except ValueError as error:
        raise OrcaError(f"{run_dir / _CALLS} is damaged", "delete it to replay without its pushes") from error
