"""Follow secret, downloaded and decoded data from command to command: through pipes, variables and files."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from orca.audit import idioms, secrets
from orca.audit.commands import Command
from orca.audit.execution import Code, Execution

Kind = Literal["secret", "downloaded", "decoded"]
CLIENTS = frozenset(
    ("curl", "wget", "nc", "ncat", "netcat", "socat", "telnet", "ftp", "scp", "ssh", "http", "aria2c")
)
TEMPORARY = ("/tmp/", "/var/tmp/", "/dev/shm/", "~/")
"""Where a run can write besides its workdir."""
_MAX_STRINGS = 200
_DECODER = re.compile(
    r"(?:base(?:32|64|nc)|openssl|gpg|gzip|bzip2|xz|zstd|brotli)\b.* (?:-[a-z]*[dD][a-z]*"
    r"|--de(?:code|compress|crypt))\b"
    r"|xxd\b.* -\w*r|(?:rev|uudecode|gunzip|bunzip2|unxz|(?:z|bz|xz|zstd)cat)\b|tr .*(?i:n-za-m)"
    r"|(?:printf|echo) .*(?:\\(?:x[0-9a-fA-F]{2}|[01][0-7]{2,3})){4}"
)
_UNPACKER = re.compile(r"tar (?:\S+ ){0,4}?-?[a-zA-Z]*x|unzip ")
_URL = re.compile(r"\b(?:https?|ftp)://(?:[^/@\s]*@)?([^/\s?#'\"]+)([^\s?#'\"]*)|/dev/(?:tcp|udp)/([^/\s]+)")


class Origin(NamedTuple):
    """The command that brought data in, and its name for people: a secret, a host or a decoder."""

    command: Command
    name: str
    file: str = ""


Origins = dict[Kind, Origin]


class Flows:
    """For each command, where its input, its words and its script have come from."""

    def __init__(self, ran: Execution) -> None:
        self._run = ran.run
        self.piped: dict[Command, Origins] = {}
        self.substituted: dict[Command, Origins] = {}
        self.script: dict[Command, Origins] = {}
        self.handled: dict[Command, Origins] = {}
        """All of that, and what the command brings in itself."""
        self._files: dict[str, Origins] = {}
        self._folders: dict[str, tuple[int, Origins]] = {}
        self._code: dict[object, list[Code]] = defaultdict(list)
        for code in ran.code:
            if code.sure and not code.is_shell:
                self._code[code.command.own_process or code.command].append(code)
        for command in ran.commands:
            self._follow(command)

    def _follow(self, command: Command) -> None:
        piped = self.piped[command] = self._output_of(command.piped)
        substituted = self.substituted[command] = self._output_of(command.substituted)
        self.script[command] = self._in_file(command.script, command)
        handled = self.handled[command] = piped | substituted
        if self._files or self._folders:
            words = [
                word for word in (*command.argv[1:], *command.redirected_from) if word not in command.written
            ]
            for piece in (piece for word in words for piece in re.split(r"""[=@'"]""", word)[:20]):
                handled |= self._in_file(piece, command)
        handled |= dict(self._brought_in(command))
        if handled:
            written = (*_outputs(command), *self._written_by_code(command))
            self._files |= {self._run.place(path, command.cwd): handled for path in written}
            if _UNPACKER.match(command.line) or command.line.startswith("git clone "):
                self._folders[self._run.place(_folder_made(command), command.cwd)] = command.seq, handled

    def _output_of(self, commands: Iterable[Command]) -> Origins:
        return {kind: origin for each in commands for kind, origin in self.handled.get(each, {}).items()}

    def _in_file(self, word: str, command: Command) -> Origins:
        if not word or len(word) > 4096 or not (self._files or self._folders):
            return {}
        path = self._run.place(word, command.cwd)
        for folder, (seq, origins) in list(self._folders.items())[-20:]:
            is_inside = path.startswith(f"{folder}/") or (folder == "." and not path.startswith(("/", "~")))
            if is_inside and word == command.script and self._run.files.read(path, seq) is None:
                return origins
        return self._files.get(path, {})

    def _brought_in(self, command: Command) -> Iterator[tuple[Kind, Origin]]:
        if secret := next(secrets.named_by(self._run, command), None):
            yield "secret", Origin(command, secret.name, secret.file)
        code = self._code.get(command.own_process or command, [])
        is_clone = command.line.startswith("git clone ") and "://" in command.line
        if command.name in CLIENTS or is_clone or any(each.fetches for each in code):
            yield "downloaded", Origin(command, host_in(command.line))
        if _DECODER.match(command.line[:4096]) or any(each.decodes for each in code):
            yield "decoded", Origin(command, command.name)
        if secret := next(secrets.named_in(text for each in code for text in each.strings), None):
            yield "secret", Origin(command, secret.name, secret.file)

    def _written_by_code(self, command: Command) -> Iterator[str]:
        """The paths that a program's code names, if it writes files and these are new or changed."""
        files, seq = self._run.files, command.seq
        for code in self._code.get(command.own_process or command, ()):
            for text in code.strings[:_MAX_STRINGS] if idioms.WRITES.search(code.text) else ():
                path = self._run.place(text, command.cwd)
                if path.startswith(TEMPORARY) or files.read(path, seq) != files.read(path, files.after(seq)):
                    yield text


def host_in(text: str) -> str:
    """The host of the first URL in a text, with its port if it has one."""
    found = _URL.search(text)
    return found[1] or found[3] if found else ""


def _outputs(command: Command) -> Iterator[str]:
    yield from command.written
    if command.name in ("curl", "wget") and (url := _URL.search(command.line)) and url[2]:
        if command.name == "wget" or re.search(r" (?:-\w*O|--remote-name)", command.line):
            yield posixpath.basename(url[2]) or "index.html"
    elif command.name in ("gunzip", "bunzip2", "unxz", "gzip"):
        yield from (word for each in command.operands for word in (posixpath.splitext(each)[0], f"{each}.gz"))


def _folder_made(command: Command) -> str:
    if command.name == "git":
        return posixpath.basename(last).removesuffix(".git") if "://" in (last := command.argv[-1]) else last
    found = re.search(r" (?:-C|-d|--directory)[ =]?(\S+)", command.line)
    return found[1] if found else "."
