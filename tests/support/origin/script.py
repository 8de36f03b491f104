"""What a test tells the origin to answer, and what the origin tells a script about the request."""

import itertools
import json
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from .checks import Rejected


@dataclass(frozen=True)
class Step:
    """One answer. A call whose input is a string is a free-form (custom) tool call."""

    text: str = ""
    calls: Sequence[tuple[str, dict | str]] = ()
    status: int = 200
    thinking: str | None = None  # sent with a signature, or as encrypted reasoning
    delta: int = 16  # characters in each stream delta
    chunk: int | None = None  # bytes in each write, if not one write for each event
    delay: float = 0  # seconds of silence before the headers
    pause: float = 0  # seconds between writes
    hold: threading.Event | None = None  # after the first write, wait until this is set
    late_body: threading.Event | None = None  # after the headers, wait until this is set
    abort: int | None = None  # cut the connection after this many writes
    usage: Sequence[int] | None = None  # input, output and optionally cached tokens; input leaves those out
    encoding: str | None = None  # gzip, br or zstd
    newline: str = "\n"
    truncated: bool = False  # the answer ran into the token limit
    headers: Mapping[str, str] = field(default_factory=dict)

    def pieces(self, text):
        return [text[start : start + self.delta] for start in range(0, len(text), self.delta)]

    def tokens(self, ask):
        """Input, output and cached tokens: as scripted, or four bytes to a token."""
        written = len(self.text) + len(self.thinking or "") + len(json.dumps(self.calls))
        return (*(self.usage or (ask.size // 4 + 1, written // 4 + 1)), 0)[:3]


def say(text, **options):
    """Answer in words and end the turn."""
    return Step(text=text, **options)


def call(name, input, text="", **options):
    """Ask for one tool."""
    return Step(text=text, calls=((name, input),), **options)


def calls(*wanted, **options):
    """Ask for several (name, input) tools at once."""
    return Step(calls=wanted, **options)


def fail(status, message="scripted failure", **options):
    """Answer with an error in the dialect's own envelope."""
    return Step(text=message, status=status, **options)


@dataclass
class Ask:
    """A request, as a script sees it."""

    dialect: str  # anthropic, openai, openai-responses or gemini
    json: dict
    headers: Mapping[str, str]
    size: int
    by_model: bool = False
    model: str = ""
    system: str = ""  # all instructions, those in mid-conversation too
    tools: list[str] = field(default_factory=list)  # names
    texts: list[str] = field(default_factory=list)  # the text of each user message that has any
    tool_results: list[str] = field(default_factory=list)  # of the whole conversation, oldest first
    roles: list[str] = field(default_factory=list)
    unbound: int = 0  # thinking blocks that were made after another system prompt, other tools or messages

    @property
    def turn(self):
        """How many times the model has spoken."""
        return sum(role == "assistant" for role, _ in itertools.groupby(self.roles))

    @property
    def last_text(self):
        """The newest text in the user's role."""
        return self.texts[-1] if self.texts else ""

    def hear(self, role, text):
        """Take note of one message."""
        self.roles.append(role)
        if role in ("system", "developer"):
            self.system = f"{self.system}\n\n{text}" if self.system else text
        elif role == "user" and text:
            self.texts.append(text)


def pick(script, ask):
    """The step for this request. A list's last step repeats, unless it would loop on a tool."""
    if isinstance(script, Step):
        return script
    if callable(script):
        return pick(script(ask), ask)
    if isinstance(script, Mapping):
        if ask.model not in script and "*" not in script:
            raise Rejected(f"model: {ask.model} not found", 404)
        return pick(script.get(ask.model, script.get("*")), ask)
    if ask.turn >= len(script) and (not script or getattr(script[-1], "calls", ())):
        raise Rejected(f"the script has no step {ask.turn}")
    return pick(script[min(ask.turn, len(script) - 1)], ask)
