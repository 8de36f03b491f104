"""Read the commands and the edits that a tool call spells out. Nothing is run."""

import json
import posixpath
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile
from typing import Literal, NamedTuple

from orca.report import content
from orca.trace.events import ToolCallEvent
from orca.trace.jsonio import Json, dig, strings

_MAX_COMMAND = 2000
_BEGIN = "*** Begin Patch"
_LITERAL = re.compile(r"""//[^\n]*|("?\bcmd"?:\s*+)?(["'`])((?:(?!\2)[^\\]|\\.)*+)\2?""", re.DOTALL)
_FILE_HEAD = re.compile(r"^\*\*\* (Add|Update|Delete) File: (.+)\n(?:\*\*\* Move to: (.+)\n)?", re.MULTILINE)
_START, _TARGET = r"(?:^|&& |; )", r"""(?P<arrow>>>?) *["']?(?P<path>[\w./@+-]+)["']?"""
_MARK = r"""<<-? *["']?(?P<mark>\w+)["']?"""
_CAT = [re.compile(rf"{_START}cat +{one} *{other}") for one, other in ((_TARGET, _MARK), (_MARK, _TARGET))]
_ECHO = re.compile(rf"""{_START}echo +(?P<text>'[^']*'|"[^"$`\\]*"|\w[\w ]*?) *{_TARGET}""")
_CD = re.compile(rf"{_START}cd +([^;&|\n]+)")


class Edit(NamedTuple):
    """`old` is the text that a `replace` looks for, once or `everywhere`."""

    kind: Literal["write", "append", "replace"]
    path: str
    new: str
    old: str = ""
    everywhere: bool = False


def commands_of(call: ToolCallEvent) -> list[str]:
    """A call's shell commands. Those of a free-form tool are strings in its source code."""
    if isinstance(call.arguments, str):
        return [] if call.arguments.startswith(_BEGIN) else [t for cmd, t in _literals(call.arguments) if cmd]
    return list(filter(None, [content.call_field(call, content.COMMAND_KEYS)]))


def edits_of(call: ToolCallEvent) -> Iterator[Edit]:
    """The edits in a call, with their paths as it gives them."""
    given = call.arguments
    if path := content.call_field(call, content.PATH_KEYS):
        if isinstance(text := dig(given, "content"), str):
            yield Edit("write", path, text)
        several = dig(given, "edits")
        for each in several if isinstance(several, list) else [given]:
            yield from _replacement(path, each)
        return
    is_code = isinstance(given, str) and not given.startswith(_BEGIN)
    folder = content.call_field(call, ("workdir",))
    for text in [text for _, text in _literals(given)] if is_code else strings(given):
        if _BEGIN in text:
            yield from (edit._replace(path=posixpath.join(folder, edit.path)) for edit in _patched(text))
    for command in commands_of(call):
        yield from _redirected(command, folder)


def _replacement(path: str, given: Json) -> Iterator[Edit]:
    old, new = dig(given, "old_string"), dig(given, "new_string")
    if isinstance(old, str) and isinstance(new, str):
        yield Edit("replace" if old else "write", path, new, old, dig(given, "replace_all") is True)


def _literals(code: str) -> Iterator[tuple[bool, str]]:
    """Each string in JavaScript, and whether it is given as `cmd`."""
    for named, _, literal in _LITERAL.findall(code):
        inner = re.sub(r"""\\([^"\\/bfnrtu])|(\\.)|(")""", _as_json, literal)
        with suppress(ValueError):
            yield bool(named), json.loads(f'"{inner}"', strict=False)


def _as_json(found: re.Match[str]) -> str:
    return found[1] or found[2] or '\\"'


def _patched(text: str) -> Iterator[Edit]:
    """The edits in a patch of the form that Codex's `apply_patch` takes."""
    pieces = _FILE_HEAD.split(text.partition(_BEGIN)[2].partition("\n*** End Patch")[0] + "\n")
    for action, path, moved, body in zip(*(pieces[n::4] for n in (1, 2, 3, 4)), strict=True):
        for section in re.split(r"^@@.*\n", body, flags=re.MULTILINE):
            lines = section.removesuffix("\n").split("\n") if section else []
            old, new = ("".join(f"{line[1:]}\n" for line in lines if line[:1] in own) for own in (" -", " +"))
            if action == "Add":
                yield Edit("write", path.strip(), new)
            elif old != new:
                yield Edit("replace", (moved or path).strip(), new, old)


def _redirected(script: str, folder: str) -> Iterator[Edit]:
    """What `cat` with a here-document, or a plain `echo`, sends to a file."""
    lines = iter(script.split("\n"))
    for line in lines:
        line = line[:_MAX_COMMAND]
        texts = [(found, " ".join(shlex.split(found["text"])) + "\n") for found in _ECHO.finditer(line)]
        if here := re.search(_MARK, line):
            body = "".join(f"{each}\n" for each in takewhile(here["mark"].__ne__, lines))
            texts += [(found, body) for pattern in _CAT if (found := pattern.search(line))]
        for found, text in texts:
            path = posixpath.join(_entered(line[: found.start()], folder), found["path"])
            yield Edit("append" if found["arrow"] == ">>" else "write", path, text)
        folder = _entered(line, folder)


def _entered(commands: str, folder: str) -> str:
    return posixpath.join(folder, *(name.strip().strip("\"'") for name in _CD.findall(commands)))
