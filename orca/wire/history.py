"""Edit the conversation in a request's JSON: restore recorded turns, and add a prompt. No I/O.

A turn here is a run of messages from one side: the model, or the agent and its user. Every request repeats
the earlier turns, so an edit is remembered by the turn's position and content, and made in each of them.
"""

import json
from collections.abc import Callable
from difflib import SequenceMatcher
from itertools import groupby

from orca.wire.model import Json
from orca.wire.shape import Object, without

Turn = list[Json]
Mask = Callable[[str], str]

_CONVERSATIONS = ("messages", "input", "contents")
_INSTRUCTIONS = ("system", "instructions", "systemInstruction", "system_instruction", "prompt_cache_key")
_CACHE_MARK = "cache_control"
_CACHE_POINT = "cachePoint"  # Converse's mark, which is a block of its own


class HistoryEditor:
    """Turns the agent's requests into what the model is sent.

    `mask` hides known drift. `new_lines` are the lines of the instruction files that a fork replaced, or
    None if it replaced none. Where those files show, the agent's text is kept, and only its drift is undone.
    """

    def __init__(self, mask: Mask, new_lines: frozenset[str] | None = None) -> None:
        self._mask = mask
        self._new_lines = None if new_lines is None else {json.dumps(line)[1:-1] for line in new_lines}
        self._turns: dict[tuple[int, int], Turn] = {}
        self._fields: dict[tuple[str, int], Json] = {}
        self._prompts: list[tuple[int, set[tuple[int, int]], str]] = []

    def restore(self, live: Object, recorded: Object, is_whole: Callable[[Json], bool]) -> None:
        """From now on, send each part of `recorded` that `is_whole` in place of `live`, which repeats it."""
        for name in {*_INSTRUCTIONS, "tools"} & live.keys() & recorded.keys():
            value = recorded[name]
            # The model must be offered the tools that the agent has now.
            if name == "tools" or (self._new_lines is not None and name != "prompt_cache_key"):
                value = self._without_drift(live[name], value)
            if is_whole(value):
                self._fields[name, _hash(live[name])] = value
        now, then = _turns_of(live), _turns_of(recorded)
        for index, (new, old) in enumerate(zip(now, then, strict=True) if len(now) == len(then) else ()):
            if new != old and is_whole(old):
                changed = self._shows_new_file(index, new, old)
                self._turns[index, _hash(new)] = self._without_drift(new, old) if changed else old

    def add_prompt(self, live: Object, text: str) -> None:
        """From now on, have the user say `text` after what is the last turn of `live`."""
        turns = list(enumerate(map(_hash, _turns_of(live))))
        # Agents trim old tool results and old reasoning, so either of the last two turns marks the place.
        self._prompts.append((len(turns) - 1, set(turns[-2:]), text))

    def edit(self, live: Object, family: str) -> Object:
        """The request to send."""
        fields = {name: self._fields.get((name, _hash(live[name])), live[name]) for name in self._named(live)}
        turns = _turns_of(live)
        if not turns:
            return live | fields
        name, keys = _conversation_field(live), list(enumerate(map(_hash, turns)))
        edited = [_marked_as(turn, self._turns.get(key, turn)) for key, turn in zip(keys, turns, strict=True)]
        for index, marks, text in self._prompts:
            if index < len(turns) and marks.intersection(keys):
                edited[index] = _with_prompt(edited[index], text, name, family)
        return live | fields | {name: [message for turn in edited for message in turn]}

    def _named(self, live: Object) -> set[str]:
        return {name for name, _ in self._fields} & live.keys()

    def _shows_new_file(self, index: int, new: Turn, old: Turn) -> bool:
        if self._new_lines is None or _is_models(new[0]):
            return False
        now, then = json.dumps(new), json.dumps(old)
        return index == 0 or any(line in now and line not in then for line in self._new_lines)

    def _without_drift(self, live: Json, recorded: Json) -> Json:
        """`live`, with the recorded form of each line that differs only by known drift."""
        if live == recorded:
            return recorded
        if isinstance(live, dict) and isinstance(recorded, dict):
            return {key: self._without_drift(value, recorded.get(key)) for key, value in live.items()}
        if isinstance(live, list) and isinstance(recorded, list):
            new, old = list(live), recorded
            now, then = ([self._mask(_text_start(item)) for item in side] for side in (new, old))
            for kind, start, end, first, last in SequenceMatcher(None, now, then, False).get_opcodes():
                if kind in ("equal", "replace") and end - start == last - first:
                    new[start:end] = map(self._without_drift, new[start:end], old[first:last])
            return new
        if isinstance(live, str) and isinstance(recorded, str):
            new, old = live.split("\n"), recorded.split("\n")
            now, then = ([self._mask(line) for line in side] for side in (new, old))
            for start, first, size in SequenceMatcher(None, now, then).get_matching_blocks():
                new[start : start + size] = old[first : first + size]
            return "\n".join(new)
        return live


def _conversation_field(request: Object) -> str:
    return next((name for name in _CONVERSATIONS if request.get(name)), "")


def _turns_of(request: Object) -> list[Turn]:
    messages = request.get(_conversation_field(request))
    if isinstance(messages, str):
        messages = [{"role": "user", "content": messages}]
    return [list(turn) for _, turn in groupby(messages if isinstance(messages, list) else (), _is_models)]


def _is_models(message: Json) -> bool:
    role, kind = (message.get("role"), str(message.get("type"))) if isinstance(message, dict) else ("", "")
    return role in ("assistant", "model") or kind == "reasoning" or kind.endswith("_call")


def _text_start(item: Json) -> str:
    """What tells a block or a tool from its neighbours."""
    return str(item.get("name") or item.get("text") or "")[:60] if isinstance(item, dict) else ""


def _hash(value: Json) -> int:
    """A hash that does not change as the agent moves its cache marks along."""
    return hash(json.dumps(_plain(value), sort_keys=True))


def _plain(value: Json) -> Json:
    if isinstance(value, list):
        return [_plain(item) for item in value if not (isinstance(item, dict) and _CACHE_POINT in item)]
    if not isinstance(value, dict):
        return value
    fields = {key: _plain(item) for key, item in value.items() if key != _CACHE_MARK}
    if isinstance(text := fields.get("content"), str):  # a message that loses its mark may become a string
        fields["content"] = [{"type": "text", "text": text}]
    return fields


def _marked_as(live: Turn, turn: Turn) -> Turn:
    """`turn`, without its cache marks once the agent has moved them on. A request may have only four."""
    fields = {name for message in live for block in _blocks(message) for name in block}
    if turn is live or fields & {_CACHE_MARK, _CACHE_POINT}:
        return turn
    return [
        message | {"content": [without(b, (_CACHE_MARK,)) for b in blocks if _CACHE_POINT not in b]}
        if (blocks := _blocks(message))
        else message
        for message in turn
    ]


def _blocks(message: Json) -> list[Object]:
    content = message.get("content") if isinstance(message, dict) else None
    return content if isinstance(content, list) and all(isinstance(b, dict) for b in content) else []


def _with_prompt(turn: Turn, text: str, field: str, family: str) -> Turn:
    if field == "contents":
        return [*turn, {"role": "user", "parts": [{"text": text}]}]
    if field == "input":
        return [*turn, {"type": "message", "role": "user", "content": [{"type": "input_text", "text": text}]}]
    if family == "bedrock":  # Converse wants the two sides to take turns
        if _is_models(turn[-1]):
            return [*turn, {"role": "user", "content": [{"text": text}]}]
        return [*turn[:-1], turn[-1] | {"content": [*_blocks(turn[-1]), {"text": text}]}]
    # Anthropic's API takes a system message in mid-conversation only as the end of the user's turn.
    at = len(turn)
    while family == "anthropic" and at and turn[at - 1].get("role") == "system":
        at -= 1
    return [*turn[:at], {"role": "user", "content": text}, *turn[at:]]
