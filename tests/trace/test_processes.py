"""`process_tree` on traces that orca would not write."""

from orca.trace.notes import ProcessBatch
from orca.trace.processes import ExitStatus, process_tree, tracing_gap
from orca.trace.reader import Trace
from tests.trace import runs

EXEC = {"kind": "exec", "id": 1, "parent": 1, "pid": 5, "program": "/bin/a", "argv": ["a"], "cwd": "/"}


def trace_of(folder, *payloads):
    writer = runs.start(folder)
    for payload in payloads:
        writer.write(ProcessBatch(execs=0, exits=0, connects=0), turn=0, payload=payload)
    return Trace(runs.finish(writer))


def test_malformed_and_repeated_rows_are_skipped(tmp_path):
    malformed = [EXEC | {"id": 2, key: [{}]} for key in (*EXEC, "call", "cut")]
    ends = [{"kind": "exit", "id": number, "code": 3} for number in (1, 9)]
    rows = [None, [], *malformed, EXEC | {"call": None}, EXEC | {"argv": ["b"]}, *ends]
    (process,) = process_tree(trace_of(tmp_path, "text", None, rows))
    assert (process.argv, process.parent, process.exit) == (["a"], None, ExitStatus(3))


def test_an_act_of_an_unknown_process_is_kept(tmp_path):
    (process,) = process_tree(trace_of(tmp_path, [{"kind": "open", "pid": 8, "path": "/decoy"}]))
    assert (process.pid, process.argv, process.opens[0].path) == (8, [], "/decoy")


def test_a_trace_from_before_process_tracing_has_a_gap(tmp_path):
    assert tracing_gap(trace_of(tmp_path)) == "the trace has no record of processes"
