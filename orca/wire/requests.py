"""Parse the requests of one run, each without the messages that an earlier one began with."""

import json
import secrets

from orca.base.folds import Folds
from orca.base.openings import UNSETTLED, Openings
from orca.wire.dialect import Dialect
from orca.wire.model import Json, Request
from orca.wire.parsing import ItemFolds


class RequestReader:
    """Gives what a fresh parse gives. Its results share their messages, so none may be changed in place."""

    def __init__(self) -> None:
        self._openings = Openings[list[Json]]([])
        self._folds: ItemFolds = Folds(UNSETTLED)
        self._stand_in = secrets.token_hex()

    def read(self, dialect: Dialect, path: str, body: str) -> tuple[Json, Request]:
        """The body's JSON, and the request in it. Raises `ValueError` or `RecursionError`."""
        known = self._openings.of(body)
        opening = self._openings.extend(known, body, lambda _, new: known.learned + new)
        document = json.loads(opening.cut_from(body, f'"{self._stand_in}",' if opening.learned else ""))
        # The stand-in is gone if a repeated key has replaced its list, and then so are those messages.
        for value in document.values() if isinstance(document, dict) else ():
            if isinstance(value, list) and value[:1] == [self._stand_in]:
                value[:1] = opening.learned
        return document, dialect.parse_request(path, document, self._folds)
