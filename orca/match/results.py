"""The results of matching: a Match or a Miss, with the differences to show."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from orca.base.text import printable

Level = Literal["exact", "minor", "major"]
Subject = Literal["instructions", "system prompt", "tool", "setting", "notice", "event", "result", "message"]
RUNGS: dict[Level, int] = {"exact": 1, "minor": 2, "major": 3}
CONTEXT, EXCERPT = 32, 120  # characters shown on each side of a change, and in all


@dataclass(frozen=True, slots=True)
class Difference:
    """Short excerpts around one change. `cause` names the known drift, if that is all it is."""

    field: str
    recorded: str
    live: str
    cause: str = ""

    def __str__(self) -> str:
        cause = f" ({self.cause})" if self.cause else ""
        return printable(f"{self.field}{cause}: {both_sides(self.recorded, self.live)}")


class Unexplained(NamedTuple):
    """A difference that counts against the verdict, with excerpts of both sides."""

    subject: Subject
    name: str
    """Which tool, setting or message it is in. For a result, the id of its tool call."""
    recorded: str
    live: str


@dataclass(frozen=True, slots=True)
class Match:
    """The recorded exchange to serve.

    `differences` holds the gravest few, new ones first. `bindings` holds every pair that the run has
    shown so far, from a recorded placeholder or id to its live counterpart. `reordered` says that a
    later exchange was served before this one.
    """

    key: int
    level: Level
    rung: int
    differences: list[Difference]
    bindings: dict[str, str]
    reordered: bool
    unexplained: tuple[Unexplained, ...] = ()
    conversation: int = field(default=0, compare=False)
    """Equal for the requests that continue one conversation."""


@dataclass(frozen=True, slots=True)
class Miss:
    """No recorded exchange answers the request.

    `already_served` marks a repeat of a request that was served before. `unprompted` marks a turn that holds
    only text injected by the agent, as when a background job ends after the last reply.
    """

    reason: str
    nearest: int | None
    differences: list[Difference]
    already_served: bool = False
    unprompted: bool = False


def both_sides(recorded: str, live: str) -> str:
    """Show two excerpts on one line."""
    recorded, live = (f'"{text}"' if text else "nothing" for text in (recorded, live))
    return f"recorded {recorded}, live {live}".replace("\n", "\\n")


def excerpts(recorded: str, live: str) -> tuple[str, str]:
    """Cut both texts down to the region where they differ."""
    head, tail = shared_ends(recorded, live)
    start = max(0, head - CONTEXT)

    def cut(text: str) -> str:
        end = min(len(text) - tail + CONTEXT, start + EXCERPT)
        return ("…" if start else "") + text[start:end] + ("…" if end < len(text) else "")

    return cut(recorded), cut(live)


def shared_ends(one: str, other: str) -> tuple[int, int]:
    """How many characters two texts have in common at their start, and then at their end."""
    head = _shared_start(one, other)
    return head, _shared_start(one[head:][::-1], other[head:][::-1])


def _shared_start(one: str, other: str) -> int:
    unequal = (index for index, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(unequal, min(len(one), len(other)))
