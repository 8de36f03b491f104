"""Parse the requests of one run, each without the messages that an earlier one began with."""

import json
import secrets
from typing import NamedTuple

from orca.base.openings import UNSETTLED, Openings
from orca.wire.dialect import Dialect
from orca.wire.model import Json, Request
from orca.wire.parsing import ItemFold

_MAX_REST = 1 << 20
"""The most text beside an opening that its fold may keep alive, since only openings count against a limit."""


class _Known(NamedTuple):
    """The settled messages of one conversation, and what was parsed of them."""

    messages: list[Json]
    fold: ItemFold | None

    def extended(self, _: range, new: list[Json]) -> "_Known":
        return _Known(self.messages + new, self.fold or ItemFold(UNSETTLED))


class RequestReader:
    """Gives what a fresh parse gives. Its results share their messages, so none may be changed in place."""

    def __init__(self) -> None:
        self._openings = Openings(_Known([], None))
        self._stand_in = secrets.token_hex()

    def read(self, dialect: Dialect, path: str, body: str) -> tuple[Json, Request]:
        """The body's JSON, and the request in it. Raises `ValueError` or `RecursionError`."""
        known = self._openings.of(body)
        opening = self._openings.extend(known, body, known.learned.extended)
        messages, fold = opening.learned
        document = json.loads(rest := opening.cut_from(body, f'"{self._stand_in}",' if messages else ""))
        # The stand-in is gone if a repeated key has replaced its list, and then so are those messages.
        for value in document.values() if isinstance(document, dict) else ():
            if isinstance(value, list) and value[:1] == [self._stand_in]:
                value[:1] = messages
        return document, dialect.parse_request(path, document, fold if len(rest) <= _MAX_REST else None)
