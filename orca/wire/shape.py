"""Typed access to untrusted JSON. A value of the wrong type raises WireError, and null counts as empty.

This uses the standard library's parser, because it keeps lone surrogates and integers of any size.
"""

import json
from collections.abc import Collection
from typing import NoReturn

from orca.wire.model import Json, WireError

Object = dict[str, Json]


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON value")


_DECODER = json.JSONDecoder(parse_constant=_refuse_constant)


def loads(text: str) -> Json:
    try:
        return _DECODER.decode(text)
    except (ValueError, RecursionError) as error:
        raise WireError(f"not JSON: {error}") from None


def dumps(value: Json, *, escaped: bool = False) -> str:
    """Compact JSON. `escaped` makes it ASCII, so that it can be encoded whatever it holds."""
    try:
        return json.dumps(value, separators=(",", ":"), ensure_ascii=escaped)
    except (ValueError, RecursionError) as error:
        raise WireError(f"cannot be written as JSON: {error}") from None


def _refuse(wanted: str, value: Json) -> NoReturn:
    found = {dict: "an object", list: "a list", str: "a string", bool: "a boolean"}.get(
        type(value), "a number"
    )
    raise WireError(f"expected {wanted}, found {found}")


def as_object(value: Json) -> Object:
    if isinstance(value, dict):
        return value
    return {} if value is None else _refuse("an object", value)


def as_list(value: Json) -> list[Json]:
    if isinstance(value, list):
        return value
    return [] if value is None else _refuse("a list", value)


def as_objects(value: Json) -> list[Object]:
    return [as_object(item) for item in as_list(value)]


def objects_in(value: Json) -> list[Object]:
    """The objects of a list, and none for any other value. It never raises."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def as_text(value: Json) -> str:
    if isinstance(value, str):
        return value
    return "" if value is None else _refuse("a string", value)


def as_count(value: Json) -> int:
    """A non-negative integer below 2**53."""
    if isinstance(value, int | float) and 0 <= value < 2**53:
        return int(value)
    if value is None:
        return 0
    raise WireError("expected a count")


def without(source: Object, names: Collection[str]) -> Object:
    return {name: value for name, value in source.items() if name not in names}


def present(**fields: Json) -> Object:
    """The fields that are not None."""
    return {name: value for name, value in fields.items() if value is not None}
