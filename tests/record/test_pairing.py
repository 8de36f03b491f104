"""Tool results find their calls, whatever the ids."""

import pytest

from orca.record.pairing import Pairing
from orca.wire.dialect import dialect_named
from orca.wire.model import ToolCall

PATH = "/v1beta/models/gemini-2.5-pro:generateContent"


def request(*turns, call_ids, result_ids):
    """A Gemini conversation in which each turn is a list of commands, all of them answered."""
    contents = [{"role": "user", "parts": [{"text": "Go"}]}]
    for commands in turns:
        calls = [{"name": "sh", "args": {"command": c}} | ({"id": c} if call_ids else {}) for c in commands]
        results = [
            {"name": "sh", "response": {"output": c}} | ({"id": c} if result_ids else {}) for c in commands
        ]
        contents += [
            {"role": "model", "parts": [{"functionCall": call} for call in calls]},
            {"role": "user", "parts": [{"functionResponse": result} for result in results]},
        ]
    return dialect_named("gemini").parse_request(PATH, {"contents": contents})


@pytest.mark.parametrize(("call_ids", "result_ids"), [(False, False), (False, True), (True, True)])
def test_results_pair_with_calls_that_had_no_ids(call_ids, result_ids):
    pairing, turns, seqs = Pairing(), [["a", "b"], ["c"], ["d", "e"]], {}
    for count, commands in enumerate(turns, 1):
        asking = request(*turns[:count], call_ids=call_ids, result_ids=result_ids)
        assert not pairing.awaits(asking)
        for number, command in enumerate(commands, 1):
            seqs[command] = len(seqs)
            pairing.called(ToolCall(f"sh#{number}", "sh", {"command": command}), seqs[command])
        assert pairing.awaits(asking)
        taken = [(result.text, seq, name) for result, seq, name in pairing.take(asking)]
        assert taken == [(command, seqs[command], "sh") for command in commands]
        assert not pairing.take(asking)  # a retry


def test_a_result_is_not_given_to_another_call():
    pairing = Pairing()
    pairing.called(ToolCall("other", "sh", {"command": "z"}), 3)
    ((_, seq, name),) = pairing.take(request(["a"], call_ids=True, result_ids=True))
    assert (seq, name) == (None, "sh")
