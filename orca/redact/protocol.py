"""What the strings in a model API's JSON are for. All that redaction knows of the dialects is here."""

from collections.abc import Iterator
from typing import Any

Lane = tuple[object, ...]
"""Names one text that a stream sends in fragments. Its last item is the fragments' key."""

# Values that look random and must go back to the provider as they came.
_IDS = {"id", "tool_use_id", "tool_call_id", "call_id", "item_id", "previous_response_id", "responseId"}
_SEALED = {"signature", "thoughtSignature", "thought_signature", "encrypted_content", "encrypted_index"}
_ENCODED = {"obfuscation", "embedding", "b64_json", "file_data", "partial_image_b64"}
_OPAQUE_KEYS = frozenset(_IDS | _SEALED | _ENCODED)
_MEDIA_KEYS = frozenset({"data", "blob", "result"})
_MEDIA_TYPES = ("base64", "redacted_thinking", "reasoning.encrypted", "image_generation_call")
_MEDIA_LABELS = ("mimeType", "mime_type", "format")

# An object under one of these keys is a tool's own data, where "id" means whatever the tool likes.
_TOOL_DATA = frozenset({"input", "args", "arguments", "output", "structuredContent", "functionResponse"})

_FRAGMENT_HOLDERS = frozenset({"delta", "content_block", "choices", "candidates"})
_FRAGMENT_KEYS = frozenset(
    {"text", "thinking", "partial_json", "content", "arguments", "input", "refusal", "transcript"}
    | {"reasoning", "reasoning_content", "reasoning_text", "summary", "delta"}
)
_POSITIONS = frozenset({"index", "output_index", "content_index", "summary_index", "thought"})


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
        # One frame for each open container, so that no nesting is too deep.
        path: list[tuple[Any, Iterator[Any], bool, bool]] = []
        node: Any = None
        items: Iterator[Any] = iter([(None, value)])
        in_tool = in_delta = False
        while True:
            for key, child in items:
                if isinstance(key, str):
                    texts.append(key)
                if isinstance(child, str):
                    if key in _OPAQUE_KEYS:
                        if not in_tool or (key == "id" and "response" in node and "name" in node):
                            self.opaque.add(len(texts))
                    elif key in _MEDIA_KEYS:
                        if _is_media(node):
                            self.opaque.add(len(texts))
                    elif event and key in _FRAGMENT_KEYS and (in_delta or key == "delta") and not in_tool:
                        self.lanes.setdefault(_lane(path, node, key), []).append(len(texts))
                    texts.append(child)
                elif isinstance(child, dict):
                    path.append((node, items, in_tool, in_delta))
                    node, items = child, iter(child.items())
                    in_tool = in_tool or key in _TOOL_DATA
                    in_delta = in_delta or key in _FRAGMENT_HOLDERS
                    break
                elif isinstance(child, (list, tuple)):
                    path.append((node, items, in_tool, in_delta))
                    node, items = None, enumerate(child)
                    in_delta = in_delta or key in _FRAGMENT_HOLDERS
                    break
            else:
                if not path:
                    return
                node, items, in_tool, in_delta = path.pop()


def _is_media(node: dict[str, Any]) -> bool:
    return node.get("type") in _MEDIA_TYPES or any(label in node for label in _MEDIA_LABELS)


def _lane(path: list[tuple[Any, Iterator[Any], bool, bool]], node: dict[str, Any], key: str) -> Lane:
    """Fragments belong together if they have the same key and the same indexes on the way to it."""
    lane: list[object] = []
    for holder in (*[frame[0] for frame in path], node):
        if holder and not _POSITIONS.isdisjoint(holder):
            for name in sorted(_POSITIONS.intersection(holder)):
                lane += (name, str(holder[name]))
    if key == "delta":  # the Responses API says in the event's type what the fragment is part of
        lane.append(str(node.get("type")))
    return (*lane, key)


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
