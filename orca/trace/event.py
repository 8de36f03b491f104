"""The base class of all events. events.py and notes.py declare one subclass for each kind.

A subclass lists its fields as a dataclass does, and they are stored in the event's `attrs`:

- Writing: a field without a default is always stored. One with a default is left out when it has that value.
- Reading: a trace may hold anything. A value that is missing, or of the wrong type, reads as the field's
  default, or else as None if the type allows it, or else as the type's empty value. Unknown keys are kept.

These are not real dataclasses or pydantic models, because building fifty of those would slow every start.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from inspect import get_annotations
from types import NoneType, UnionType
from typing import Any, ClassVar, Self, dataclass_transform, get_args, get_origin

from orca.trace.jsonio import Json
from orca.trace.layout import MAX_INTEGER

_REQUIRED: Any = object()
_STORED_AS = {"from_": "from", "cross_provider": "crossProvider", "line": "text"}
_CLASSES: dict[tuple[str, str | None], type["Event"]] = {}


class _Field:
    """A descriptor that reads and writes one key of `attrs`."""

    def __init__(self, key: str, annotation: Any, default: Json) -> None:
        self._key, self._default = key, default
        self._coerce = _coercion(annotation)
        self._empty = NoneType if isinstance(annotation, UnionType) or annotation is Any else annotation

    def __get__(self, event: "Event | None", owner: type) -> Json:
        if event is None:
            return self
        value = self._coerce(event.attrs.get(self._key))
        if value is not None:
            return value
        return self._empty() if self._default is _REQUIRED else self._default

    def __set__(self, event: "Event", value: Json) -> None:
        attrs = vars(event).setdefault("attrs", {})
        if self._default is not _REQUIRED and value in (None, self._default):
            attrs.pop(self._key, None)
        else:
            attrs[self._key] = value


@cache
def _coercion(annotation: Any) -> Callable[[Json], Json]:
    """A function that returns a JSON value as this type, or None if it is not one."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if annotation is Any:
        return lambda value: value
    if annotation is int:
        return lambda value: (
            round(value) if type(value) in (int, float) and abs(value) < MAX_INTEGER else None
        )
    if origin is None:
        return lambda value: value if isinstance(value, annotation) else None
    if origin is UnionType:
        return _coercion(arguments[0])
    item = object if arguments[-1] is Any else arguments[-1]
    if origin is list:
        return lambda value: [x for x in value if isinstance(x, item)] if isinstance(value, list) else None
    return lambda value: (
        {key: x for key, x in value.items() if isinstance(x, item)} if isinstance(value, dict) else None
    )


@dataclass_transform(kw_only_default=True)
class Event:
    """A line of `events.jsonl`. The envelope (`seq` to `redacted`) is set only on an event that was read."""

    RULE: ClassVar[str | None] = None
    """For a kind of note, its `rule`."""
    reported: ClassVar[bool] = False
    """True if the sandbox reports this kind, so that the agent could forge it. False if the host sees it."""
    _fields: ClassVar[dict[str, _Field]] = {}

    seq: int
    ts: str
    mono_us: int
    turn: int
    type: str
    actor: str = "orca"
    causes: Sequence[int] = ()
    attrs: dict[str, Json] = {}  # noqa: RUF012 - shared only by events that were read without any
    payload: Json = None
    redacted: Sequence[str] = ()

    def __init_subclass__(
        cls, type: str = "", rule: str | None = None, actor: str = "", reported: bool = False
    ) -> None:
        cls.actor, cls.reported, cls.RULE = actor or cls.actor, reported or cls.reported, rule
        own = {
            name: _Field(_STORED_AS.get(name, name), annotation, vars(cls).get(name, _REQUIRED))
            for name, annotation in get_annotations(cls).items()
        }
        cls._fields = cls._fields | own
        for name, field in own.items():
            setattr(cls, name, field)
        if type or rule:
            cls.type = type or cls.type
            _CLASSES[cls.type, rule] = cls

    def __init__(self, **values: Json) -> None:
        self.attrs = {"rule": self.RULE} if self.RULE else {}
        for name, value in values.items():
            self._fields[name].__set__(self, value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and vars(self) == vars(other)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({vars(self)})"

    @staticmethod
    def from_envelope(envelope: dict[str, Json]) -> "Event":
        """The event that a valid line holds, as an instance of the class for its type and rule."""
        kind = envelope["type"]
        rule = envelope.get("attrs", {}).get("rule") if kind == "note" else None
        event = object.__new__((isinstance(rule, str) and _CLASSES.get((kind, rule))) or _CLASSES[kind, None])
        event.__dict__ = envelope
        return event

    def including(self, facts: Mapping[str, Json]) -> Self:
        """Return the event with added keys that it does not declare, such as what the sandbox enforced."""
        self.attrs = self.attrs | dict(facts)
        return self

    def raw(self) -> dict[str, Json]:
        """The line as it is stored, with a payload's reference unresolved."""
        return dict(vars(self))

    def stored_fields(self) -> dict[str, Json]:
        """Every stored key and its value, known or not, for code that shows or rewrites any event."""
        return dict(self.attrs)
