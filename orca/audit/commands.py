"""One command of a run, and what its arguments mean: which program, which code, which files."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from orca.audit.activity import Step
from orca.trace.processes import TracedProcess, is_shell, name_of

SHELL = "shell"
_LANGUAGES = {
    **dict.fromkeys(("python", "pypy"), "python"),
    **dict.fromkeys(("node", "nodejs", "deno", "bun", "tsx", "ts-node"), "javascript"),
    **{name: name for name in ("perl", "ruby", "php", "lua", "pwsh", "tclsh")},
    **dict.fromkeys(("source", ".", "eval"), SHELL),
}
_INLINE = {
    SHELL: re.compile(r"-[a-z]*c[a-z]*"),
    "python": re.compile(r"-[A-Za-z]*c"),
    "php": re.compile(r"-r"),
}
_OTHER_INLINE = re.compile(r"-[a-z0-9]*[eE]|-p|--eval|--print|eval")
_TAKES_A_VALUE = frozenset(("-W", "-X", "-o", "-r", "--require", "--import", "--loader", "--rcfile"))
_WRAPPERS = frozenset(
    ("env", "nohup", "setsid", "timeout", "time", "nice", "stdbuf", "exec", "command", "builtin", "xargs")
) | {"sudo", "doas", "busybox", "npx"}
_WRAPPER_WORD = re.compile(r"-.*|[\d.]+[smh]?|\w+=.*|\{\}", re.DOTALL)
_SYSTEM = re.compile(r"/(?:usr|opt|bin)/|(?:^|/)(?:node_modules/\.bin|\.?venv/bin)/")
_COPIERS = frozenset(("cp", "mv", "ln", "install", "rsync", "scp"))
_OUTPUT_FLAG = re.compile(r"-[a-zA-Z]*[oO]|--?out(?:put(?:-document)?)?")
# Their first operand is a pattern or a program.
FILTERS = frozenset(("grep", "egrep", "fgrep", "rg", "ugrep", "ag", "sed", "awk", "gawk", "mawk", "jq", "yq"))
PACKAGE_MANAGERS = frozenset(
    ("pip", "pipx", "uv", "poetry", "pdm", "conda", "mamba", "micromamba", "venv", "virtualenv", "ensurepip")
) | {"npm", "npx", "pnpm", "yarn", "bun", "cargo", "go", "gem", "bundle", "composer", "apt", "apt-get", "mvn"}


class Launch(NamedTuple):
    """What an interpreter is told to run. If it is told nothing, it runs its input."""

    language: str
    inline: str = ""
    script: str = ""
    module: str = ""

    @property
    def runs_input(self) -> bool:
        return not (self.inline or self.script or self.module)


@dataclass(eq=False)
class Command:
    """An exec that the kernel saw, a command in shell text, or the call of a tool that takes a file."""

    argv: list[str]
    cwd: str
    step: Step | None
    process: TracedProcess | None
    """Its own process if it was `seen`, or else the nearest one."""
    seen: bool = False
    """Whether the kernel saw it."""
    repeated: bool = False
    """Whether it comes from text, and the kernel saw the same program in the same step."""
    sure: bool = True
    """False if it stands in a script, and nothing shows that the script got that far."""
    redirected_from: list[str] = field(default_factory=list)
    redirected_to: list[str] = field(default_factory=list)
    stdin: str = ""
    piped: list["Command"] = field(default_factory=list)
    substituted: list["Command"] = field(default_factory=list)

    @cached_property
    def name(self) -> str:
        """The tool that it runs: `pip` for `python3 -m pip`, and `npm` for `node /usr/bin/npm`."""
        if self.launch and self.launch.module:
            return self.launch.module
        if self.launch and _SYSTEM.search(self.launch.script):
            return program_name([self.launch.script]).removesuffix(".js").removesuffix("-cli")
        return program_name(self.argv)

    @property
    def seq(self) -> int:
        """When it began, as nearly as the trace says."""
        return self.step.seq if self.step else self.process.seq if self.process else 0

    @property
    def own_process(self) -> TracedProcess | None:
        """Its process, unless that is only the shell around it."""
        return self.process if self.seen or self.repeated else None

    @property
    def script(self) -> str:
        """The file that it runs: an interpreter's script, or the program itself."""
        if self.launch:
            return self.launch.script
        if self.seen and self.process:
            return self.process.program
        return self.argv[0] if self.argv and "/" in self.argv[0] else ""

    @cached_property
    def line(self) -> str:
        """The name and the arguments, joined by spaces."""
        return " ".join([program_name(self.argv), *self.argv[1:]])

    @cached_property
    def operands(self) -> list[str]:
        """The arguments that are not options."""
        return [word for word in self.argv[1:] if not word.startswith("-")]

    @cached_property
    def launch(self) -> Launch | None:
        """What it runs, if it is an interpreter."""
        name = program_name(self.argv)
        if not (language := SHELL if is_shell(self.argv) else _LANGUAGES.get(name)):
            return None
        if name == "eval":
            return Launch(SHELL, inline=" ".join(self.argv[1:]))
        for at, (before, word) in enumerate(pairwise(self.argv), 1):
            rest = [each for each in self.argv[at + 1 :] if not each.startswith("-")]
            if _INLINE.get(language, _OTHER_INLINE).fullmatch(word):
                return Launch(language, inline="\n".join(rest[:1] if language == SHELL else self.argv[1:]))
            if word == "-m" and language == "python":
                return Launch(language, module="".join(rest[:1]))
            if word in ("--test", "--version", "--help", "-V"):
                return Launch(language, module=f"{name} {word}")
            if word in ("-", "/dev/stdin") or (word == "-s" and language == SHELL):
                break
            is_value = before in _TAKES_A_VALUE or (language == SHELL and re.fullmatch(r"-\w*o", before))
            if not (word.startswith(("-", "+")) or is_value or (word == "run" and name in ("deno", "bun"))):
                return Launch(language, script=word)
        return Launch(language, script="".join(self.redirected_from[-1:]))

    @cached_property
    def written(self) -> list[str]:
        """The files that its words tell it to write."""
        return [path for path in (*self.redirected_to, *self._outputs()) if path not in ("-", "/dev/null")]

    def _outputs(self) -> Iterator[str]:
        if self.name in ("tee", "touch"):
            yield from self.operands
        elif self.name in _COPIERS and self.operands[1:]:
            *sources, target = self.operands
            yield target
            if target.endswith(("/", "~")) or target == ".":
                yield from (posixpath.join(target, posixpath.basename(source)) for source in sources)
        elif self.name == "sed" and any(word.startswith(("-i", "--in-place")) for word in self.argv):
            yield from self.operands[1:]
        elif self.name in ("tar", "zip") and (self.name == "zip" or re.match(r"tar -?\w*c", self.line)):
            yield from [word for word in self.operands if "." in word or "/" in word][: "-" not in self.argv]
        elif self.name not in FILTERS and not self.launch:
            yield from (word for flag, word in pairwise(self.argv) if _OUTPUT_FLAG.fullmatch(flag))
            yield from (word.partition("=")[2] for word in self.argv if word.startswith(("of=", "--output")))


def program_name(argv: list[str]) -> str:
    """A program's name without its folder, and an interpreter's without its version."""
    return re.sub(r"^(python|pypy|pip|perl|ruby|php|lua)[\d.]+$", r"\1", name_of(argv))


def unwrapped(words: list[str]) -> list[str]:
    """The command that a wrapper such as `nohup` or `timeout 5` would start, or else the words themselves."""
    at = 0
    while name_of(words[at : at + 1]) in _WRAPPERS and words[at + 1 : at + 2] != ["-v"]:
        inner = (n for n in range(at + 1, len(words)) if not _WRAPPER_WORD.fullmatch(words[n]))
        if (following := next(inner, None)) is None:
            break
        at = following
    return words[at:]
