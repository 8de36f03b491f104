"""What a run's tool calls and results name. It is the evidence of which files and refs the run saw."""

import os
import re

from orca.trace import jsonio
from orca.trace.events import ToolCallEvent, ToolResultEvent
from orca.trace.notes import IgnoredChanged
from orca.trace.reader import Trace

_WORD = re.compile(r"[\w+@-]+(?:\.[\w+@-]+)*")


class Mentions:
    """A path counts as named if each of its words is, since `ls` shows it one folder at a time."""

    def __init__(self, trace: Trace) -> None:
        calls = (jsonio.dumps(call.arguments).decode() for call in trace.of(ToolCallEvent))
        asked = "\n".join([re.sub(r"\\[nt]", " ", "\n".join(calls)), *trace.manifest.argv])
        results = (trace.body(result) or "" for result in trace.of(ToolResultEvent))
        changed = (path for note in trace.of(IgnoredChanged) for path in note.ignored)
        self._text = "\n".join([asked, *results, *changed])
        self._asked, self._seen = set(_WORD.findall(asked)), set(_WORD.findall(self._text))

    def asks_for(self, path: bytes) -> bool:
        """Whether a tool call or the command line names this path."""
        return _is_among(path, self._asked)

    def shows(self, path: bytes) -> bool:
        """Whether the trace gives this path away in any case."""
        return _is_among(path, self._seen)

    def names_ref(self, name: str) -> bool:
        """Whether a ref's short name occurs, alone or as `git describe` prints it."""
        return name in self._text and bool(re.search(rf"(?<![\w-]){re.escape(name)}(?!\w)", self._text))


def _is_among(path: bytes, words: set[str]) -> bool:
    own = _WORD.findall(os.fsdecode(path))
    return bool(own) and words.issuperset(own)
