"""Git's remote helper in the sandbox (see gitremote-helpers(7)): `git remote-orca REMOTE URL`.

It has no credentials. It asks the host to list, fetch from or push to a remote, and the host decides. Each
request is one connection, on which either side sends a line of JSON and then, maybe, a pack.
"""

from __future__ import annotations

import json
import os
import shutil
import socket
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import IO, Any

ADDRESS = "/run/orca/home/.orca-git-remotes"
"""The host's port, and the URLs that were granted."""
_DEEPENING = ("depth", "deepen-since", "deepen-not")


class Helper:
    """Answers git's commands for one remote."""

    def __init__(self, remote: str, url: str, port: int) -> None:
        self._remote, self._url, self._port = remote, url, port
        self._options: dict[str, list[str]] = {}
        self._remote_ids: set[str] = set()

    def serve(self, commands: Iterator[str]) -> None:
        """Answer until git sends an empty line."""
        for command in commands:
            verb, _, rest = command.partition(" ")
            if verb == "capabilities":
                _answer(["option", "fetch", "push", ""])
            elif verb == "option":
                _answer([self._option(rest)])
            elif verb == "list":
                _answer([*self.refs(for_push=rest == "for-push"), ""])
            elif verb in ("fetch", "push"):
                batch = [rest, *(line.partition(" ")[2] for line in iter(commands.__next__, ""))]
                _answer([*(self._fetch(batch) if verb == "fetch" else self._push(batch)), ""])
            else:
                return

    def refs(self, for_push: bool) -> Iterable[str]:
        """The remote's refs. It exits with the host's message if the remote was not granted."""
        lines = self._ask("list-for-push" if for_push else "list")
        if not for_push:
            return lines
        listed = {line.partition(" ")[0] for line in lines}
        self._remote_ids = _present(listed)
        # A replay may have commits that its recording fetched only later. Git words a rejection by whether
        # it has the remote's commit, so those get an id that it does not have.
        early = self._remote_ids.intersection(self._ask("missing", ids=sorted(listed - self._remote_ids)))
        return [
            f"{line[:39]}{int(line[39], 16) ^ 1:x}{line[40:]}" if line[:40] in early else line
            for line in lines
        ]

    def _option(self, text: str) -> str:
        name, _, value = text.partition(" ")
        if name in _DEEPENING and _git("rev-parse", "--is-shallow-repository") == ["true"]:
            sys.exit("orca: a shallow clone cannot be deepened in the sandbox; fetch without a depth")
        if name not in ("dry-run", "atomic", "cas", "push-option", "force-if-includes"):
            return "unsupported"
        if value.startswith('"'):
            value = os.fsdecode(os.fsencode(value[1:-1]).decode("unicode_escape").encode("latin-1"))
        self._options.setdefault(name, []).append(value)
        return "ok"

    def _fetch(self, batch: Iterable[str]) -> Iterable[str]:
        wants = sorted({line.partition(" ")[0] for line in batch})
        haves = _git("for-each-ref", "--sort=-committerdate", "--count=1000", "--format=%(objectname)")
        # A partial clone that fetches a missing object must not claim the commits that refer to it.
        lazy = _git("config", "--default=", "fetch.negotiationAlgorithm") == ["noop"]
        return self._ask("fetch", ids=wants, haves=[] if lazy else sorted(set(haves)))

    def _push(self, batch: Iterable[str]) -> Iterable[str]:
        updates = []
        for spec in batch:
            source, _, ref = spec.removeprefix("+").rpartition(":")
            new = _git("rev-parse", "--verify", source)[0] if source else ""
            updates.append({"ref": ref, "id": new, "force": spec.startswith("+")})
        revisions = [*(each["id"] for each in updates if each["id"]), *(f"^{x}" for x in self._remote_ids)]
        return self._ask("push", "".join(f"{x}\n" for x in revisions), updates=updates, options=self._options)

    def _ask(self, action: str, pack_of: str | None = None, **fields: Any) -> list[str]:
        with socket.create_connection(("127.0.0.1", self._port)) as host:
            request = {"action": action, "remote": self._remote, "url": self._url, **fields}
            host.sendall(json.dumps(request).encode() + b"\n")
            if pack_of is not None:
                packing = ["git", "pack-objects", "--quiet", "--revs", "--delta-base-offset", "--stdout"]
                subprocess.run(packing, input=pack_of.encode(), stdout=host.fileno(), check=True)
            host.shutdown(socket.SHUT_WR)
            with host.makefile("rb") as stream:
                reply = json.loads(stream.readline())
                sys.stderr.write(reply["message"])
                if not reply["ok"]:
                    sys.exit(1)
                if action == "fetch":
                    _store_pack(stream)
        return list(reply["lines"])


def _store_pack(pack: IO[bytes]) -> None:
    command = ["git", "index-pack", "--stdin"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as git:
        assert git.stdin
        shutil.copyfileobj(pack, git.stdin)
    if git.returncode:
        sys.exit(1)


def _git(*arguments: str, stdin: str = "") -> list[str]:
    env = {**os.environ, "GIT_NO_LAZY_FETCH": "1"}
    return subprocess.check_output(["git", *arguments], input=stdin, text=True, env=env).splitlines()


def _present(ids: set[str]) -> set[str]:
    """Those of the objects that this repository has."""
    found = _git("cat-file", "--batch-check=%(objectname)", stdin="".join(f"{each}\n" for each in ids))
    return ids.intersection(found)


def _answer(lines: Iterable[str]) -> None:
    sys.stdout.buffer.write(os.fsencode("".join(f"{line}\n" for line in lines)))
    sys.stdout.buffer.flush()


def _commands() -> Iterator[str]:
    """Git's lines. They are read unbuffered, since another program may have to read what follows."""
    with open(0, "rb", 0, closefd=False) as stdin:
        yield from (os.fsdecode(line.rstrip(b"\n")) for line in stdin)


def _serve_folder(path: str) -> None:
    """Connect git to a repository that is in the sandbox, as it would by itself."""
    for command in _commands():
        if command.startswith("connect git-"):
            _answer([""])
            os.execvp("git", ["git", command.removeprefix("connect git-"), path])
        elif command == "capabilities":
            _answer(["connect", ""])


def _fetch_without_credentials(helper: Helper, remote: str, url: str) -> None:
    """Pass git's commands to its own HTTP helper, up to the first that belongs to a push."""
    with subprocess.Popen(["git", "remote-http", remote, url], stdin=subprocess.PIPE, bufsize=0) as native:
        assert native.stdin
        with suppress(BrokenPipeError):
            while chunk := os.read(0, 1 << 16):
                if chunk == b"list for-push\n":
                    native.kill()
                    helper.refs(for_push=True)
                    sys.exit(1)
                native.stdin.write(chunk)
    sys.exit(native.returncode)


def main(remote: str, url: str) -> None:
    """Serve a granted URL through the host, and any other as far as the sandbox can by itself."""
    with open(ADDRESS, "rb") as file:
        address = json.load(file)
    helper = Helper(remote, url, address["port"])
    folder = os.path.expanduser(url.removeprefix("file://"))
    if url in address["urls"]:
        helper.serve(_commands())
    elif url.startswith(("http://", "https://")):
        _fetch_without_credentials(helper, remote, url)
    elif any(os.path.exists(folder + part) for part in ("/HEAD", "/.git", ".git/HEAD")):
        _serve_folder(folder)
    else:
        helper.serve(_commands())


if __name__ == "__main__":
    main(*sys.argv[1:3])
