"""Every value in every sample, replaced in turn by each other kind of value."""

import contextlib
import json

import pytest

from orca.wire.dialect import dialect_named
from orca.wire.model import WireError
from orca.wire.reach import ways_out
from orca.wire.translate import Translation
from tests.wire.samples import (
    ANTHROPIC,
    APIS,
    CHAT,
    GEMINI,
    RESPONSES,
    carry,
    parse,
    reply_events,
    request_body,
    stream_of,
    translation,
)

ODD = [None, True, -1, 10**30, "\ud800", [[]], {"type": {}}]
SETTINGS = {
    ANTHROPIC: {
        "tool_choice": {"type": "tool", "name": "read"},
        "output_config": {"format": {"type": "json_schema"}},
    },
    CHAT: {"tool_choice": {"type": "function", "function": {"name": "read"}}, "stop": ["x"]},
    RESPONSES: {
        "tool_choice": {"type": "function", "name": "read"},
        "text": {"format": {"type": "json_schema"}},
    },
    GEMINI: {"toolConfig": {"functionCallingConfig": {"mode": "ANY", "allowedFunctionNames": ["read"]}}},
}


def mutants(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        for other in [*ODD, *mutants(value[key])]:
            changed = value.copy()
            changed[key] = other
            yield changed


@pytest.mark.parametrize("api", APIS)
def test_a_request_is_read_or_refused(api):
    dialect, bodies, carried = dialect_named(api), list(mutants(request_body(api) | SETTINGS[api])), 0
    for body in bodies:
        with contextlib.suppress(WireError):
            request = dialect.parse_request("/", body)
            ways_out(request)
            for target in APIS:
                json.dumps(Translation(request, dialect_named(target), "m").body)
            carried += 1
    assert 0 < carried < len(bodies)


@pytest.mark.parametrize("api", APIS)
def test_any_reply_gets_a_verdict_that_the_client_shares(api):
    for number, events in enumerate(mutants(reply_events(api, arguments=["{}"]))):
        body = "".join(f"data: {e if e == '[DONE]' else json.dumps(e)}\n\n" for e in events)
        client = APIS[number % len(APIS)]
        direct = dialect_named(api).parse_reply(200, body)
        relayed = dialect_named(client).parse_reply(
            200, carry(translation(client, api), body.encode()).decode()
        )
        assert relayed.complete
        assert bool(relayed.error) == bool(direct.error or not direct.complete)


def test_deep_nesting_is_refused():
    schema = {}
    for _ in range(5000):
        schema = {"items": schema}
    request = parse(ANTHROPIC, tools=[{"name": "f", "input_schema": schema}])
    with pytest.raises(WireError, match="nested"):
        Translation(request, dialect_named(CHAT), "m")
    deep = stream_of([]) + b"data: " + b"[" * 100_000 + b"\n\n"
    assert b"malformed" in carry(translation(ANTHROPIC, CHAT), deep)
