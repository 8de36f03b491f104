"""What `adapter check` returns, and prints under --json."""

from typing import Literal, TypedDict


class Layer(TypedDict):
    """One part of a recording or replay. With `warn` or `unchecked`, the adapter still passes."""

    name: str
    status: Literal["ok", "warn", "fail", "unchecked"]
    detail: str


class Drifted(TypedDict):
    """A field of a request that differed in the replay. `cause` is None if no rule explains it."""

    field: str
    cause: str | None
    example: str


class AdapterCheck(TypedDict):
    """`ok` means that no layer failed. If one did, `dir` is the project that holds the runs."""

    ok: bool
    adapter: str
    version: str | None
    layers: list[Layer]
    drift: list[Drifted]
    dir: str | None
