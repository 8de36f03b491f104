"""JSON bodies: secrets are found under any escaping, and all else stays byte for byte."""

import json

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from orca.redact.placeholder import PLACEHOLDER, placeholders
from orca.redact.redactor import Redactor
from orca.redact.restoration import restore
from tests.redact.samples import KEY, PASSWORD, PEM, RANDOM, SHAPES, token

SECRETS = st.sampled_from([PASSWORD, PEM, "https://me:pw@host/?key=abc", *(secret for _, secret in SHAPES)])
NOISE = st.text(st.sampled_from(' \n\t"\\/{}[]:,nu0é😀\ud800<>=-'), max_size=6)
TEXTS = st.lists(SECRETS | NOISE, max_size=4).map("".join)
VALUES = st.recursive(
    TEXTS | st.integers() | st.none(),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(TEXTS | st.sampled_from(["id", "input", "delta", "data"]), inner, max_size=3)
        | inner.map(json.dumps)
    ),
    max_leaves=6,
)


@pytest.fixture
def redactor():
    return knowing()


def knowing():
    redactor = Redactor()
    redactor.know(PASSWORD)
    return redactor


def all_escaped(value):
    units = value.encode("utf-16-be", "surrogatepass").hex()
    return '"' + "".join(f"\\u{units[n : n + 4]}" for n in range(0, len(units), 4)) + '"'


SPELLINGS = [
    json.dumps,
    lambda value: json.dumps(value, ensure_ascii=False),
    lambda value: json.dumps(value).replace("/", "\\/"),
    all_escaped,
]


@given(SECRETS, st.lists(st.sampled_from(SPELLINGS), min_size=1, max_size=3))
def test_any_escaping_gives_the_same_placeholder_and_restores(secret, spellings):
    redactor = knowing()
    body = text = f"😀\n{secret}\n"
    for spell in spellings:
        body = f'{{"k": {spell(body)}}}'

    def inside(document):
        for _ in spellings:
            document = json.loads(document)["k"]
        return document

    redacted = redactor.body(body)
    assert inside(redacted) == redactor.text(text) != text
    assert inside(restore(redacted, redactor.values).text) == text


@example(f"/?key=abc{PASSWORD}0", None)
@example(f'"{PASSWORD}"', None)
@given(VALUES, st.sampled_from([None, 1]))
def test_redaction_is_idempotent_and_restore_is_its_inverse(value, indent):
    redactor = knowing()
    body = json.dumps([value], ensure_ascii=False, indent=indent)
    redacted = redactor.body(body)
    assert KEY not in redacted
    assert json.loads(redacted) == redactor.json([value])
    assert redactor.body(redacted) == knowing().body(redacted) == redacted
    restored = restore(redacted, redactor.values)
    assert restored.missing == []
    assert meaning(restored.text) == meaning(body)


def meaning(value):
    """A value with the JSON in its strings decoded too."""
    if isinstance(value, dict):
        return [(meaning(key), meaning(item)) for key, item in value.items()]
    if isinstance(value, list):
        return list(map(meaning, value))
    try:
        return ("json", meaning(json.loads(value)))
    except (TypeError, ValueError):
        return value


def test_only_the_secrets_bytes_change(redactor):
    body = '\ufeff {"n":1.10, "big" : 123456789012345678901234567890,\r\n"\\u00e9\\/": "\\ud800\\n%s\\t"}'
    assert redactor.body(body % KEY) == body % redactor.text(KEY)
    assert redactor.body(body) is body


def test_json_is_copied_with_its_keys_redacted(redactor):
    value = {KEY: (1, None, {2: KEY}), "ok": 1.5}
    name = redactor.text(KEY)
    assert redactor.json(value) == {name: [1, None, {2: name}], "ok": 1.5}
    assert value == {KEY: (1, None, {2: KEY}), "ok": 1.5}


@pytest.mark.parametrize(
    "body",
    [
        '{"a": "%s", "a": "x"}',
        '{"a": "x\\n%s',
        '{"a": 1}\n{"b": "%s"}\n',
        "[section]\nkey=%s",
        '"%s"',
        ": %s\n\n",
    ],
)
def test_json_that_is_odd_torn_or_none_hides_nothing(redactor, body):
    assert redactor.body(body % KEY) == body % redactor.text(KEY)


BLOB = token(400) + "-sk-" + token(40) + "AIza" + token(400, 1)
PROTOCOL = [
    *({key: RANDOM} for key in ("id", "tool_use_id", "tool_call_id", "call_id", "item_id")),
    *({key: RANDOM} for key in ("previous_response_id", "obfuscation")),
    *({key: BLOB} for key in ("signature", "encrypted_content", "thoughtSignature", "embedding")),
    {"type": "redacted_thinking", "data": BLOB},
    {"type": "tool_result", "content": [{"source": {"type": "base64", "data": BLOB}}]},
    {"inlineData": {"mimeType": "application/pdf", "data": BLOB}},
    {"image_url": {"url": "data:image/webp;base64," + token(500)}},
    {"input": [{"type": "function_call_output", "call_id": RANDOM}]},
    {"functionResponse": {"id": RANDOM, "name": "read", "response": {}}},
    {"type": "response.completed", "response": {"id": RANDOM, "output": [{"id": RANDOM}]}},
]


@pytest.mark.parametrize("value", PROTOCOL)
def test_what_must_round_trip_stays(redactor, value):
    body = json.dumps({"messages": [value]})
    assert redactor.body(body) is body
    assert redactor.json(value) is value


@pytest.mark.parametrize(
    "value",
    [
        {"type": "tool_use", "input": {"items": [{"id": RANDOM}]}},
        {"type": "tool_use", "input": {"format": "raw", "data": RANDOM}},
        {"function": {"arguments": json.dumps({"id": RANDOM})}},
        {"type": "tool_result", "content": json.dumps({"signature": RANDOM})},
        {"functionCall": {"args": {"id": RANDOM}}},
        {"functionResponse": {"name": "read", "response": {"id": RANDOM}}},
        {"data": RANDOM},
    ],
)
def test_a_tools_own_id_is_not_the_protocols(redactor, value):
    assert RANDOM not in redactor.body(json.dumps(value))


def test_an_id_is_exempt_from_the_entropy_rule_only_and_only_where_it_is_one(redactor):
    for _ in range(2):
        redacted = redactor.json([{"id": RANDOM}, RANDOM, {"id": f"x-{KEY}"}, {"signature": PASSWORD}])
        assert redacted == [
            {"id": RANDOM},
            redactor.text(RANDOM),
            {"id": f"x-{redactor.text(KEY)}"},
            {"signature": redactor.text(PASSWORD)},
        ]


@pytest.mark.parametrize("padding", [10, 10_000])
def test_what_was_read_before_is_read_again_after_know(redactor, padding):
    value = [{"signature": "a" * padding + "swordfish"}, " " * padding + "swordfish"]
    assert redactor.json(value) is value
    redactor.know("swordfish")
    for _ in range(2):
        assert len(placeholders(json.dumps(redactor.json(value)))) == 2


@given(
    st.lists(
        st.tuples(st.integers(0, 3), st.lists(st.sampled_from(["plain", 'a "b"', KEY, RANDOM, "hunter22"])))
    ),
    st.integers(0, 8),
)
def test_a_conversation_is_redacted_as_if_each_request_were_read_whole(steps, learned_at):
    redactor, messages = Redactor(), []
    for turn, (undone, added) in enumerate(steps):
        if turn == learned_at:
            redactor.know("hunter22")
        messages = messages[: len(messages) - undone] + [{"id": RANDOM, "content": text} for text in added]
        request = {"system": KEY, "messages": messages, "after": added}
        assert redactor.body(json.dumps(request)) == json.dumps(redactor.json(request))


def test_no_nesting_is_too_deep(redactor):
    body = '[{"a":' * 20_000 + '"%s"' + "}]" * 20_000
    assert redactor.body(body % KEY) == body % redactor.text(KEY)
    value = KEY
    for _ in range(20_000):
        value = [value]
    value = redactor.json(value)
    for _ in range(20_000):
        (value,) = value
    assert PLACEHOLDER.fullmatch(value)


HOSTILE = ["eyJ", "sk-a ", "\\", '"', '\\"', "[", "://a:", "?key", "?a_", "a/", "aB3", "data:\n", "<secret:a"]


@pytest.mark.parametrize("unit", [*HOSTILE, "-----BEGIN PRIVATE KEY-----", ";base64,"])
def test_repetition_does_not_stall_it(redactor, unit):
    """At this size a quadratic pattern would run into the suite's time limit."""
    text = f"{unit * (300_000 // len(unit))} @= {KEY}"
    for body in (text, json.dumps([text])):
        assert KEY[-20:] not in redactor.body(body)


def test_restore_names_what_it_lacks_and_leaves_the_rest_alone(redactor):
    body = redactor.body(json.dumps([KEY, RANDOM, KEY]))
    key, other, _ = placeholders(body)
    assert restore(body, {other: RANDOM}) == (json.dumps([key, RANDOM, key]), [key])
    assert restore(body, {"elsewhere": "x"}).text is body


def test_restore_swaps_ids_once_and_short_ones_only_as_words():
    values = {"agent-one": "agent-two", "agent-two": "agent-one", "b12": "c34"}
    body = json.dumps({"text": "agent-one agent-two\nb12.output ab12 b123"})
    assert json.loads(restore(body, values).text) == {"text": "agent-two agent-one\nc34.output ab12 b123"}
