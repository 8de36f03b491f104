import json

from hypothesis import given
from hypothesis import strategies as st

from orca.match.http import Candidate, PlainMatcher, PlainRequest, gathered, reindexed
from orca.match.rules import Rules

A, B, C = (f"<secret:token:{digit * 8}>" for digit in "abc")


def ask(target="/", body=None, method=None, origin="https://a.test", **headers):
    data = body if isinstance(body, bytes) else b"" if body is None else json.dumps(body).encode()
    return PlainRequest(method or ("POST" if data else "GET"), origin, target, headers, data)


def matcher(*recorded, statuses=()):
    candidates = [
        Candidate(n, r.method, r.origin, statuses[n] if statuses else 200) for n, r in enumerate(recorded)
    ]
    return PlainMatcher(candidates, recorded.__getitem__, Rules())


def keys(plain, *asks):
    return [match and match.key for match in map(plain.take, asks)]


def test_each_call_is_served_once_in_order_and_a_get_repeats_its_last():
    plain = matcher(ask(), ask(body=1), ask(), ask(body=1))
    assert keys(plain, *[ask()] * 3, *[ask(body=1)] * 3) == [0, 2, 2, 1, 3, None]


def test_every_part_of_the_request_counts_but_not_its_spelling():
    plain = matcher(ask("/x?q=1", {"a": 1, "b": [1, 2]}))
    body = {"b": [1, 2], "a": 1}
    others = [
        ask("/x?q=2", body),
        ask("/x?q=1", body, method="PUT"),
        ask("/x?q=1", body, origin="http://a.test"),
        ask("/x?q=1", body, range="bytes=0-1"),
        ask("/x?q=1", {"a": 1, "b": [2, 1]}),
    ]
    assert keys(plain, *others, ask("/x?q=1", body)) == [None] * 5 + [0]


def test_not_modified_answers_only_a_client_that_has_the_file():
    plain = matcher(ask(), ask(), statuses=[200, 304])
    assert keys(plain, ask(), ask(), ask(**{"if-none-match": "1"})) == [0, 0, 1]


def test_an_exact_match_beats_an_earlier_one_that_drifts():
    first, second, third = (ask(body=f"Today's date is 2026-01-0{day}.") for day in "123")
    plain = matcher(first, second)
    assert (match := plain.take(second)).key == 1 and match.doubt is None
    assert (match := plain.take(third)).key == 0 and "drift" in match.doubt


def test_calls_that_differ_only_in_a_secret_are_told_apart_or_doubted():
    plain = matcher(ask(f"/{A}"), ask(f"/{B}"))
    assert (match := plain.take(ask(f"/{B}".replace("<", "%3C")))).key == 1 and match.doubt is None
    plain = matcher(ask(f"/{A}"), ask(f"/{B}"))
    match = plain.take(ask(f"/{C}"))
    assert (match.key, match.bindings) == (0, {A: C}) and "redacted" in match.doubt
    assert keys(plain, ask(f"/{C}")) == [0]


@given(st.lists(st.sampled_from("abcd"), min_size=1, max_size=6), st.data())
def test_a_permuted_batch_gives_each_text_its_own_embedding(texts, data):
    asked = data.draw(st.permutations(texts))
    match = matcher(ask("/v1/embeddings", {"input": texts})).take(ask("/v1/embeddings", {"input": asked}))
    reply = json.dumps({"data": [{"index": n, "embedding": text} for n, text in enumerate(texts)]}).encode()
    served = json.loads(reindexed(reply, match.order) if match.order else reply)["data"]
    assert served == [{"index": n, "embedding": text} for n, text in enumerate(asked)]


@given(
    st.lists(st.lists(st.sampled_from(["a", "b", "c", [1, 2], [2, 1]]), min_size=1), min_size=1), st.data()
)
def test_texts_in_other_batches_get_their_own_embeddings(batches, data):
    def reply(texts):
        return json.dumps({"data": [{"index": n, "embedding": text} for n, text in enumerate(texts)]})

    plain = matcher(*(ask("/v1/embeddings", {"model": "m", "input": texts}) for texts in batches))
    known = st.sampled_from([text for texts in batches for text in texts])
    asked = data.draw(st.lists(known, min_size=max(map(len, batches)) + 1))
    match = plain.take(ask("/v1/embeddings", {"model": "m", "input": asked}))
    assert json.loads(gathered(match.sources, lambda key: reply(batches[key]))) == json.loads(reply(asked))
    assert match.doubt
    assert gathered(match.sources, lambda key: reply([])) is None
    assert plain.take(ask("/v1/embeddings", {"model": "other", "input": asked})) is None
    assert plain.take(ask("/v1/embeddings", {"model": "m", "input": [*asked, "new"]})) is None


def test_a_ranking_keeps_its_order_and_tokens_are_no_batch():
    plain = matcher(ask("/v2/rerank", {"documents": ["x", "y", "z"]}), ask("/embeddings", {"input": [1, 2]}))
    order = plain.take(ask("/v2/rerank", {"documents": ["z", "x", "y"]})).order
    assert (
        reindexed(b'{"results":[{"index":1},{"index":2}]}', order) == b'{"results":[{"index":2},{"index":0}]}'
    )
    assert reindexed(b'{"results":[0.5]}', order) is None
    assert plain.take(ask("/embeddings", {"input": [2, 1]})) is None
