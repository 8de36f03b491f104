"""Classify the strings in a model API's JSON as text, opaque ids or fragments of a streamed text."""

from collections.abc import Iterator
from typing import Any

Lane = tuple[object, ...]
"""Names one text that a stream sends in fragments. Its last item is the fragments' key."""

# Values that look random and must go back to the provider as they came.
_IDS = {"id", "tool_use_id", "tool_call_id", "call_id", "item_id", "previous_response_id", "responseId"}
_SEALED = {"signature", "thoughtSignature", "thought_signature", "encrypted_content", "encrypted_index"}
_ENCODED = {"obfuscation", "embedding", "b64_json", "file_data", "partial_image_b64"}
_CONVERSE = {"toolUseId", "redactedContent"}
_OPAQUE_KEYS = frozenset(_IDS | _SEALED | _ENCODED | _CONVERSE)
_MEDIA_KEYS = frozenset({"data", "blob", "result", "bytes"})
_MEDIA_TYPES = ("base64", "redacted_thinking", "reasoning.encrypted", "image_generation_call")
_MEDIA_LABELS = ("mimeType", "mime_type", "format")
_LONGEST_TOKEN = 256

# An object under one of these keys is a tool's own data, where "id" means whatever the tool likes.
_TOOL_DATA = frozenset({"input", "args", "arguments", "output", "structuredContent", "response", "json"})

_FRAGMENT_HOLDERS = frozenset({"delta", "content_block", "choices", "candidates"})
_FRAGMENT_KEYS = frozenset(
    {"text", "thinking", "partial_json", "content", "arguments", "input", "refusal", "transcript"}
    | {"reasoning", "reasoning_content", "reasoning_text", "summary", "delta"}
)
_DEEPEST = 10  # no API nests an index further
_POSITIONS = frozenset(
    {"index", "output_index", "content_index", "summary_index", "thought", "contentBlockIndex"}
)

_TELLING_KEYS = _OPAQUE_KEYS | _MEDIA_KEYS | _FRAGMENT_KEYS
_PLACE_KEYS = _TOOL_DATA | _FRAGMENT_HOLDERS | {"message"}
_CONTAINERS = (dict, list, tuple)

# Where a string lies: in a body, in a stream's event, in the part of one that holds fragments,
# or in a tool's data.
_PROTOCOL, _EVENT, _DELTA, _TOOL = range(4)


class Strings:
    """Every string of some JSON values, keys too, in the order in which they are written."""

    def __init__(self) -> None:
        self.texts: list[str] = []
        self.opaque: set[int] = set()
        """The positions in `texts` of ids, signatures and inline media."""
        self.lanes: dict[Lane, list[int]] = {}
        """The positions of each streamed text's fragments."""

    def add(self, value: Any, *, event: bool = False) -> None:
        """Take in a value. That of a stream's event may hold fragments."""
        texts = self.texts
        # The open containers are a stack of our own, so that no nesting is too deep.
        path: list[tuple[Any, Iterator[Any], int, Lane]] = []
        node: Any = ()
        items: Iterator[Any] = enumerate((value,))
        place = _EVENT if event else _PROTOCOL
        lane: Lane = ()
        while True:
            for key, child in items:
                if isinstance(key, str):
                    texts.append(key)
                if isinstance(child, str):
                    if key in _TELLING_KEYS:
                        self._classify(node, key, place, lane)
                    texts.append(child)
                elif isinstance(child, _CONTAINERS):
                    path.append((node, items, place, lane))
                    if key in _PLACE_KEYS:
                        place = _enter(place, node, key)
                    node = child
                    if not isinstance(child, dict):
                        items = enumerate(child)
                        break
                    items = iter(child.items())
                    if event and place != _TOOL and len(path) < _DEEPEST and not _POSITIONS.isdisjoint(child):
                        lane += _position(child, len(path))
                    break
            else:
                if not path:
                    return
                node, items, place, lane = path.pop()

    def _classify(self, node: dict[str, Any], key: str, place: int, lane: Lane) -> None:
        """Record whether the next string is a streamed fragment or an opaque value."""
        position = len(self.texts)
        if key in _FRAGMENT_KEYS:
            if place == _DELTA:
                self.lanes.setdefault((*lane, key), []).append(position)
            elif place == _EVENT and key == "delta":
                # The Responses API says in the event's type what the fragment is part of.
                item = None if "output_index" in node else str(node.get("item_id"))
                self.lanes.setdefault((*lane, item, str(node.get("type")), key), []).append(position)
        elif _is_media(node, key, place) if key in _MEDIA_KEYS else place != _TOOL:
            self.opaque.add(position)


def _enter(place: int, parent: dict[str, Any], key: str) -> int:
    """The place (protocol, delta or tool data) of the container under one of `_PLACE_KEYS`."""
    if key in _TOOL_DATA:
        # A request's `input` list and an event's `response` are protocol, not tool data.
        if isinstance(parent[key], dict) and (key != "response" or "name" in parent):
            return _TOOL
    elif place in (_EVENT, _DELTA):
        return _PROTOCOL if key == "message" else _DELTA
    return place


def _position(node: dict[str, Any], depth: int) -> Lane:
    """The indexes on this node. Fragments with the same key and the same indexes form one text."""
    # Index 0 and no index are the same: Gemini leaves out what is zero.
    return tuple([(depth, name, str(node[name])) for name in _POSITIONS if node.get(name)])


def _is_media(node: dict[str, Any], key: str, place: int) -> bool:
    labelled = node.get("type") in _MEDIA_TYPES or any(label in node for label in _MEDIA_LABELS)
    labelled |= node.keys() == {"bytes"}  # Converse has the label one level up
    return labelled and " " not in node[key] and (place != _TOOL or len(node[key]) > _LONGEST_TOKEN)


def with_strings(value: Any, texts: Iterator[str]) -> Any:
    """A copy of a JSON value with other strings, given in the order of `Strings.texts`."""
    root: dict[Any, Any] = {}
    path: list[tuple[Any, Iterator[tuple[Any, Any]]]] = [(root, enumerate([value]))]
    while path:
        copy, items = path[-1]
        for key, child in items:
            name = next(texts) if isinstance(key, str) else key
            if isinstance(child, dict):
                copy[name] = {}
                path.append((copy[name], iter(child.items())))
                break
            if isinstance(child, (list, tuple)):
                copy[name] = [None] * len(child)
                path.append((copy[name], enumerate(child)))
                break
            copy[name] = next(texts) if isinstance(child, str) else child
        else:
            path.pop()
    return root[0]
