"""Lists, fetches from and pushes to a granted remote, with the host's git and the user's credentials.

Git runs in a bare repository of orca's own that borrows the project's objects. It never reads the project's
config or the agent's git directory, and its settings are those that held when the run began.
"""

import asyncio
import os
import re
import signal
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from subprocess import PIPE
from typing import NamedTuple

from orca.workspace import nofollow
from orca.workspace.repo.config import public_url, without_credentials
from orca.workspace.repo.filterdata import has_lfs_objects
from orca.workspace.repo.hostgit import HostGit, Setting
from orca.workspace.repo.remotes import Remote

_FIXED = {
    "core.hooksPath": os.devnull,
    "core.alternateRefsCommand": "true",  # or git would run in the project, to list its refs
    "protocol.ext.allow": "never",
    "gc.auto": "0",
    "maintenance.auto": "false",
}
_PUSH_STATUS = re.compile(r"^(.)\t[^:\t]*:([^\t]+)\t[^(\n]*(?:\((.*)\))?$", re.MULTILINE)
_SAID_INSIDE_TOO = re.compile(r"^(hint: |error: failed to push some refs).*\n", re.MULTILINE)
_MAX_MESSAGE = 20_000


class Update(NamedTuple):
    """One ref to push. An empty `id` deletes it."""

    ref: str
    id: str
    force: bool


@dataclass
class Reply:
    """`lines` are in the words of git's remote helper protocol, and `message` is for standard error."""

    ok: bool
    lines: list[str] = field(default_factory=list)
    message: str = ""


class _Done(NamedTuple):
    ok: bool
    out: str
    message: str


class Transport:
    """Talks to one URL of a remote. Every id and ref name that it is given must have been checked."""

    def __init__(self, git: HostGit, remote: Remote, url: str, folder: Path) -> None:
        self._program, self._url, self._folder, self._remote = str(git.program), url, folder, remote
        common = remote.repository.common
        fixed = _FIXED | {"remote.granted.url": url}
        # The settings hold credentials, so they go in variables: not on disk, and not in `ps`.
        self._env = git.env | _as_variables([*remote.settings, *(Setting(*pair) for pair in fixed.items())])
        files = {
            b"HEAD": b"ref: refs/heads/main\n",
            b"config": b"[core]\n\trepositoryformatversion = 0\n\tbare = true\n",
            b"objects/info/alternates": bytes(common / "objects") + b"\n",
        }
        if shallow := nofollow.read_path(common, b"shallow"):
            files[b"shallow"] = shallow
        (folder / "refs").mkdir(parents=True)
        (folder / "lfs").mkdir()
        (folder / "lfs/objects").symlink_to(common / "lfs/objects")
        for name, data in files.items():
            nofollow.write_path(folder, name, data)

    async def list_refs(self, *, for_push: bool) -> Reply:
        """The remote's refs."""
        done = await self._git("ls-remote", "--refs" if for_push else "--symref", "granted")
        refs: dict[str, str] = {}
        for line in done.out.splitlines():
            value, _, name = line.partition("\t")
            refs.setdefault(name, value.replace("ref: ", "@"))
        return Reply(done.ok, [f"{value} {name}" for name, value in refs.items()], done.message)

    async def fetch(self, wants: Sequence[str], haves: Sequence[str], pack: Path) -> Reply:
        """Write to `pack` what a repository that has `haves` needs for `wants`."""
        known = await self._git("cat-file", "--batch-check=%(objectname)", stdin=_lines(haves))
        common = sorted({*haves}.intersection(known.out.splitlines()))
        self._set_refs(common)  # for git to tell the remote what it need not send
        done = await self._git("fetch", "--quiet", "--no-tags", "--stdin", "granted", stdin=_lines(wants))
        if done.ok:
            revisions = _lines([*wants, *(f"^{each}" for each in common)])
            packing = ("pack-objects", "--quiet", "--revs", "--delta-base-offset", "--stdout")
            done = await self._git(*packing, stdin=revisions, stdout=pack)
        return Reply(done.ok, [], done.message)

    async def push(self, updates: Sequence[Update], options: Mapping[str, list[str]], pack: Path) -> Reply:
        """Push the objects of `pack`. `options` are those that git gave the remote helper."""
        flags = [f"--{name}" for name in ("dry-run", "atomic") if "true" in options.get(name, ())]
        flags += [f"--force-with-lease={lease}" for lease in options.get("cas", ())]
        flags += [f"--push-option={option}" for option in options.get("push-option", ())]
        done = await self._git("index-pack", "--stdin", stdin=pack)
        ids = [update.id for update in updates if update.id]
        if done.ok and ids and "--dry-run" not in flags and has_lfs_objects(self._remote.repository):
            done = await self._push_lfs_objects(ids)
        if not done.ok:
            return Reply(False, [], done.message)
        specs = (f"{'+' * update.force}{update.id}:{update.ref}" for update in updates)
        done = await self._git("push", "--porcelain", *flags, "granted", *specs)
        lines = [
            f"error {ref} {why.replace('non-fast-forward', 'non-fast forward')}"
            if flag == "!"
            else f"ok {ref}"
            for flag, ref, why in _PUSH_STATUS.findall(done.out)
        ]
        return Reply(bool(lines), lines, _SAID_INSIDE_TOO.sub("", done.message))

    async def _push_lfs_objects(self, ids: list[str]) -> _Done:
        if "lfs.url" in self._remote.refused or os.path.lexists(self._remote.repository.top / ".lfsconfig"):
            message = "orca: this project names its own LFS server, which --allow-push does not grant\n"
            return _Done(False, "", message)
        self._set_refs(ids)  # Git LFS fails in a repository that has none
        return await self._git("lfs", "push", "granted", *ids)

    def _set_refs(self, ids: Iterable[str]) -> None:
        (self._folder / "packed-refs").write_bytes(_lines(f"{each} refs/heads/id-{each}" for each in {*ids}))

    async def _git(self, *arguments: str, stdin: bytes | Path = b"", stdout: Path | None = None) -> _Done:
        with ExitStack() as files:
            process = await asyncio.create_subprocess_exec(
                *(self._program, f"--git-dir={self._folder}", *arguments),
                stdin=files.enter_context(stdin.open("rb")) if isinstance(stdin, Path) else PIPE,
                stdout=files.enter_context(stdout.open("wb")) if stdout else PIPE,
                stderr=PIPE,
                cwd=self._folder,
                env=self._env,
                start_new_session=True,  # the agent has the terminal, so ssh must not ask on it
            )
        try:
            out, error = await process.communicate(None if isinstance(stdin, Path) else stdin)
        except asyncio.CancelledError:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            await process.wait()
            raise
        message = error.decode(errors="replace").replace(self._url, public_url(self._url))
        message = without_credentials(message)[-_MAX_MESSAGE:]
        return _Done(process.returncode == 0, os.fsdecode(out or b""), message)


def _as_variables(settings: list[Setting]) -> dict[str, str]:
    """The variables that give git these settings and no others."""
    variables = {"GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_PARAMETERS": ""}
    for number, setting in enumerate(settings):
        variables |= {f"GIT_CONFIG_KEY_{number}": setting.name, f"GIT_CONFIG_VALUE_{number}": setting.value}
    return variables | {"GIT_CONFIG_COUNT": str(len(settings)), "GIT_TERMINAL_PROMPT": "0"}


def _lines(words: Iterable[str]) -> bytes:
    return "".join(f"{word}\n" for word in words).encode()
