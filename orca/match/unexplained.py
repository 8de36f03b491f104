"""The differences between a request and its recording that neither drift nor a changed value explains."""

from collections.abc import Callable, Iterator, Sequence
from typing import Literal, NamedTuple

from orca.match.change import TextChange
from orca.match.outline import Outline, RequestPart
from orca.match.results import Subject, Unexplained
from orca.match.rules import Rules, cut_out

Measure = Callable[[RequestPart, RequestPart], TextChange]


class _Notices(NamedTuple):
    """All the text that the agent added to a request, by what it is."""

    instructions: list[str]
    events: list[str]
    rest: list[str]


def unexplained_in(recorded: Outline, live: Outline, rules: Rules, measure: Measure) -> Iterator[Unexplained]:
    """Compare two matching requests. What the agent was told comes first, and then the conversation."""

    def compare(subject: Subject, name: str, old: RequestPart, new: RequestPart) -> Iterator[Unexplained]:
        if old.text != new.text and (change := measure(old, new)).size:
            yield Unexplained(subject, name, change.recorded, change.live)

    def joined(subject: Subject, old: list[str], new: list[str]) -> Iterator[Unexplained]:
        kind: Literal["content", "instructions"] = "instructions" if subject == "instructions" else "content"
        return compare(subject, "", *(RequestPart(kind, "", "", "\n".join(side)) for side in (old, new)))

    systems = [_sorted([outline.setup["system"].text], rules) for outline in (recorded, live)]
    ours, theirs = (_sorted(_notice_texts(outline), rules) for outline in (recorded, live))
    yield from joined(
        "instructions",
        systems[0].instructions + ours.instructions,
        systems[1].instructions + theirs.instructions,
    )
    prompts = (RequestPart("instructions", "", "", "\n".join(system.rest)) for system in systems)
    yield from compare("system prompt", "", *prompts)
    for field, either in (recorded.setup | live.setup).items():
        if field != "system":
            absent = either._replace(text="")
            old, new = recorded.setup.get(field, absent), live.setup.get(field, absent)
            tool = field.startswith("tools.")
            name = field.removeprefix("tools.").rpartition(".")[0] if tool else field
            yield from compare("tool" if tool else "setting", name, old, new)
    yield from joined("notice", ours.rest, theirs.rest)
    for place, (old, new) in enumerate(zip(recorded.conversation, live.conversation, strict=True)):
        if old.is_result:
            yield from compare("result", recorded.call_ids.get(place, ""), old, new)
        elif old.kind == "content":
            yield from compare("message", old.label, old, new)
    if len(ours.events) == len(theirs.events):  # otherwise one is early or late, which is a matter of timing
        yield from joined("event", ours.events, theirs.events)


def _notice_texts(outline: Outline) -> list[str]:
    parts = (part for parts in outline.notices.values() for part in parts)
    return [part.text for part in parts if not part.field.endswith(".thinking")]


def _sorted(texts: Sequence[str], rules: Rules) -> _Notices:
    notices = _Notices([], [], [])
    for text in texts:
        text, events = cut_out(text, rules.events)
        text, instructions = cut_out(text, rules.instructions)
        text, surroundings = cut_out(text, rules.surroundings)
        notices.events.extend(events)
        notices.instructions.extend(instructions)
        if not ((events or instructions or surroundings) and _is_frame(text, rules)):
            notices.rest.extend(
                filter(None, text.split("\n"))
            )  # cutting takes the blank lines around a piece
    return notices


def _is_frame(text: str, rules: Rules) -> bool:
    """Whether this is what is left of injected text, once what it announced is cut out."""
    return not text or text.startswith(tuple(opening for opening, _ in rules.harness))
