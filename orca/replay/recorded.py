"""What a recording says of its exchanges."""

import json

from orca.base.errors import OrcaError
from orca.trace.reader import Exchange, Trace
from orca.wire.dialect import dialect_named
from orca.wire.model import Request, WireError


def recorded_request(trace: Trace, exchange: Exchange) -> Request:
    """Parse a recorded request, or say why the trace cannot be replayed."""
    event = exchange.request
    body, dialect = trace.body(event), dialect_named(event.text("dialect") or "anthropic")
    try:
        if body is None or dialect is None:
            raise WireError("it has no body" if dialect else "its API is unknown")
        return dialect.parse_request(event.text("path") or "", json.loads(body))
    except (ValueError, RecursionError) as error:
        message = f"the request at seq {event.seq} of {trace.run_id} cannot be replayed: {error}"
        raise OrcaError(message, "`orca show` can still read the run") from error


def is_side(exchange: Exchange) -> bool:
    """Whether it is a title, a quota check or the like."""
    return exchange.request.attrs.get("side") is True


def is_cut_off(trace: Trace) -> bool:
    """Whether the recording ended before its agent did."""
    return not any("exit_code" in end.attrs for end in trace.of("run.end"))
