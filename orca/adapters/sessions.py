"""Where an agent keeps its conversations, and how its command line asks for an earlier one."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

SESSION_ID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
LATEST, ANY = "latest", "any"


@dataclass(frozen=True)
class Sessions:
    """A conversation is the files under `folder`, in HOME, whose paths hold its id."""

    folder: str
    resumed: Callable[[Sequence[str]], str | None]
    """Reads which session the arguments resume: an id, `LATEST`, `ANY` (the agent picks), or None."""
    resume: str
    """The argument that goes before an id."""


def _claude(arguments: Sequence[str]) -> str | None:
    words = [part for word in arguments for part in _flags_in(word)]
    if {"-r", "--resume"} & set(words):
        return _named(words)
    return LATEST if {"-c", "--continue"} & set(words) else None


def _codex(arguments: Sequence[str]) -> str | None:
    if {"resume", "fork"} & set(arguments):
        return LATEST if "--last" in arguments else _named(arguments)
    return None


def _flags_in(word: str) -> list[str]:
    """Split an argument: `-pc` into two flags, and `--resume=ID` into a flag and its value."""
    if re.fullmatch(r"-[a-z]+", word):
        return [f"-{letter}" for letter in word[1:]]
    return word.split("=", 1) if word.startswith("--") else [word]


def _named(words: Sequence[str]) -> str:
    pairs = zip(["", *words], words, strict=False)
    return next((word for flag, word in pairs if SESSION_ID.fullmatch(word) and flag != "--session-id"), ANY)


CLAUDE_SESSIONS = Sessions(".claude/projects", _claude, "--resume")
CODEX_SESSIONS = Sessions(".codex/sessions", _codex, "resume")
