"""The model APIs: parse, assemble a stream, render, translate. No I/O.

Each API has a package of the same four modules:

    request   its request body → Request        reply   its reply → deltas
    render    Request → its request body        emit    deltas → its reply

Recording and replay need only the first row. `translate` joins one API's rows to another's.
"""

from orca.wire.dialect import Dialect, dialect_for, dialect_named
from orca.wire.model import WireError
from orca.wire.reach import ways_out

__all__ = ["Dialect", "WireError", "dialect_for", "dialect_named", "ways_out"]
