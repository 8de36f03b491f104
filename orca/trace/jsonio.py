"""JSON as the format has it: UTF-8, finite numbers, bounded depth, lone surrogates as escapes."""

import json
import math
from collections.abc import Iterator
from typing import Any

from orca.trace.layout import MAX_DEPTH, MAX_VALUES

Json = Any


def dumps(value: Json, *, indent: int | None = None) -> bytes:
    """Encode compactly, unless `indent` is given."""
    separators = (",", ": " if indent else ":")
    text = json.dumps(value, ensure_ascii=False, allow_nan=False, indent=indent, separators=separators)
    return text.encode(errors="backslashreplace")  # which spells a surrogate just as JSON does


def loads(data: bytes) -> Json:
    """Decode untrusted JSON. Raises ValueError only."""
    if len(data) > MAX_VALUES and count_values(data) > MAX_VALUES:
        raise ValueError(f"it holds more than {MAX_VALUES:,} values")
    try:
        value = _DECODER.decode(data.decode().removeprefix("\ufeff"))
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
    if data.count(b"[") + data.count(b"{") > MAX_DEPTH:
        _check_depth(value)
    return value


def count_values(data: bytes) -> int:
    """Estimate how many values decoding would build. Three bytes of JSON can take seventy of memory."""
    if len(data) > 4096:  # worth the trouble of not counting what is inside strings
        data = data.replace(b"\\\\", b"").replace(b'\\"', b"")
        if (strings := data.count(b'"') // 2) > MAX_VALUES // 4:
            return strings * 4
        data = b"".join(data.split(b'"')[::2])
    return data.count(b",") + data.count(b"[") + data.count(b"{")


def storable(value: Json, room: int = MAX_DEPTH - 2) -> Json:
    """Replace what `loads` would refuse: deep nesting and non-finite numbers. Tool input may hold both."""
    if isinstance(value, dict | list | tuple) and room == 0:
        return "<nested too deeply>"
    if isinstance(value, dict):
        return {key: storable(item, room - 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [storable(item, room - 1) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _check_depth(value: Json) -> None:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        containers = [item for item in level if isinstance(item, dict | list)]
        if not containers:
            return
        level = [
            child for item in containers for child in (item.values() if isinstance(item, dict) else item)
        ]
    raise ValueError(_TOO_DEEP)


def _finite(literal: str) -> float:
    number = float(literal)
    if not math.isfinite(number):
        raise ValueError("a number is not finite")
    return number


_TOO_DEEP = f"nested more than {MAX_DEPTH} deep"
_DECODER = json.JSONDecoder(parse_float=_finite, parse_constant=_finite)


def strings(value: Json) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings(item)


def dig(value: Json, *keys: str) -> Json:
    """The value at a path of keys through nested objects, or None if there is none."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value
