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
    of_project: Callable[[str], str] = lambda workdir: ""
    """The subfolder that has a workdir's conversations, if the agent keeps projects apart."""
    adapt: Callable[[bytes], bytes] = lambda data: data
    """Makes a file that the agent wrote on the host usable in the sandbox."""


def session_id_in(words: Sequence[str]) -> str:
    """The id of the session to resume among an agent's arguments, or `ANY` if they give none."""
    pairs = zip(["", *words], words, strict=False)
    return next((word for flag, word in pairs if SESSION_ID.fullmatch(word) and flag != "--session-id"), ANY)
