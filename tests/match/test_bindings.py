"""Recorded placeholders and ids find their live counterparts, or stay unbound."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orca.adapters import claude, codex
from tests.match.conversations import after, matcher, notice, ran, request, take

A, B, X, Y = (f"<secret:known:{digit * 8}>" for digit in "abcd")
U, V, W, Z = (f"{digit * 8}-0000-4000-8000-000000000000" for digit in "1234")


@pytest.mark.parametrize(
    ("recorded", "live", "bindings"),
    [
        (f"KEY={A}\nTOKEN={B}", f"KEY={X}\nTOKEN={Y}", {A: X, B: Y}),
        (f"KEY={A}\nTOKEN={B}", f"TOKEN={Y}\nnew line\nKEY={X}", {A: X, B: Y}),
        (f"{A}\n{B}", f"{X}\n{Y}", {A: X, B: Y}),
        (f"3\tKEY={A} (old)", f"4\tKEY={X} (new)", {A: X}),
        (f"made {U} on port 80", f"made {V} on port 81", {U: V}),
        (f"KEY={A}", "KEY=plain-value", {A: "plain-value"}),
        (f"KEY={A}", f"KEY={A}\nmore", {}),
        (f"KEY={A}", "KEY=", {}),
        (f"KEY={A}", f"OTHER={X}", {}),
        (f"DB_KEY={A}", f"API_KEY={X}", {}),
        (f"{U}.txt\n{V}.txt", f"{W}.txt\n{Z}.txt", {U: W, V: Z}),
        (f"job {U}\njob {V}", f"job {W}", {}),
        (f"job {U}\njob {V}", f"job {U}\njob {U}", {}),
        (f"from {U} to {V}", f"from {V} to {U}", {}),
        (f"a {U}\nb {U}", f"a {V}\nb {W}", {}),
    ],
)
def test_pairs_need_unambiguous_evidence(recorded, live, bindings):
    assert take(after(recorded), after(live)).bindings == bindings


@given(st.permutations(range(6)), st.sets(st.integers(0, 5)))
def test_moved_and_missing_lines_never_give_a_wrong_pair(order, missing):
    def secret(run, number):
        return f"<secret:known:{run}{number:07}>"

    kept = [number for number in order if number not in missing]
    recorded = "\n".join(f"KEY{number}={secret('a', number)}" for number in range(6))
    live = "\n".join(f"KEY{number}={secret('b', number)}" for number in kept)
    assert take(after(recorded), after(live)).bindings == {secret("a", n): secret("b", n) for n in kept}


def test_a_plain_value_in_a_secrets_place_is_never_shown():
    for rest, level in (("", "minor"), ("\nnew line", "major")):
        match = take(after(f"KEY={A}"), after(f"KEY=plain-value{rest}"))
        assert match.level == level
        assert "plain-value" not in repr(match.differences)


def test_an_id_that_the_model_quotes_without_its_context_stays_minor():
    def run(session):
        started = ran(f"Process running with session ID {session}")
        return request("Go", *started), request("Go", *started, *ran("ok", f"poll {session}", id="c2"))

    cursor = matcher(*run(7575), rules=codex.RULES)
    matches = [cursor.take(live) for live in run(90267)]
    assert [(match.level, match.bindings) for match in matches] == [("minor", {"7575": "90267"})] * 2


def test_claudes_output_file_is_paired_under_another_home():
    saved = "Output too large ({}KB). Full output saved to: {}/projects/p/{}/tool-results/{}.txt".format
    recorded, live = saved(223, "/Users/a/.claude", U, "bxixjkkxf"), saved(224, "/home/b/c", V, "ba08aqzx3")
    assert take(after(recorded), after(live), claude.RULES).bindings == {U: V, "bxixjkkxf": "ba08aqzx3"}


def test_jobs_that_finish_in_another_order_keep_their_own_ids():
    def run(first, second, finished):
        started = (ran(f"Command running in background with ID: {job}.", id=job) for job in (first, second))
        return request("Go", *next(started), *next(started), notice(f"<task-id>{finished}</task-id>"))

    recorded, live = run("b1111111", "b2222222", "b1111111"), run("b3333333", "b4444444", "b4444444")
    assert take(recorded, live, claude.RULES).bindings == {"b1111111": "b3333333", "b2222222": "b4444444"}
