"""Processes in a real container, from the kernel to `process_tree` and `orca show`."""

import pytest

from orca.trace.events import ToolCallEvent
from orca.trace.notes import ProcessBatch
from orca.trace.processes import ExitStatus, process_tree, tracing_gap
from tests.support.origin import ScriptedOrigin, say
from tests.support.project import Project
from tests.support.runs import AGENT, record_agent, sh
from tests.support.schemas import check_trace

TOKEN = "ghp_" + "a1B2c3D4e5F6" * 3
PIPELINE = "python3 -m no_such_module 2>&1 | tail -1; yes | head -1; ./build.sh; env A=1 ls /none"
FILES = {
    "build.sh": f"#!/bin/sh -e\nsh -c 'basename {TOKEN} --password hunter2 2>/dev/null || :'\n",
    "client.py": """
import json, socket
server = socket.create_server(("0.0.0.0", 8123))
for host in ("127.0.0.9", "files.test"):
    socket.create_connection((host, 8123))
row = {"kind": "exec", "id": 999, "pid": 1, "program": "/forged", "argv": ["forged"], "cwd": "/"}
with socket.socket(socket.AF_UNIX) as reports:
    reports.connect("/run/orca/report.sock")
    for report in (row, {"kind": "traced", "event": "traced", "rows": [row]}):
        reports.sendall(json.dumps(report).encode() + b"\\n")
""",
}
LONG_LIVED_SHELL = """
bash = subprocess.Popen(["bash"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

def shell(command):
    print(f"{command}\\nuname >/dev/null; echo done", file=bash.stdin, flush=True)
    return "".join(iter(bash.stdout.readline, "done\\n")) + "."


def assemble("""


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    project = Project.under(tmp_path_factory.mktemp("processes"))
    project.write(FILES)
    (project.dir / "build.sh").chmod(0o755)
    commands = [
        PIPELINE,
        "python3 client.py; /opt/orca/real/sh -c ': behind the shim'",
        "sleep 1000 >/dev/null 2>&1 & seq 100 | xargs -n1 true",
    ]
    record_agent(project, [*map(sh, commands), say("Done.")])
    return project.trace()


def find(processes, *start):
    (found,) = [process for process in processes if process.argv[: len(start)] == list(start)]
    return found


@pytest.mark.docker
def test_each_member_of_a_pipeline_has_its_status_command_and_call(recorded):
    check_trace(recorded.dir)
    assert tracing_gap(recorded) is None
    call = recorded.of(ToolCallEvent)[0]
    shell, *others = [process for process in process_tree(recorded) if process.call == call]
    assert (shell.argv, shell.parent.argv[:2]) == (["/bin/sh", "-c", PIPELINE], ["python3", "agent.py"])
    assert {process.command.text for process in others} == {PIPELINE}
    assert {process.argv[0]: process.exit.code for process in others if process.named} == {
        "python3": 1, "tail": 0, "yes": 141, "head": 0, "./build.sh": 0, "env": 2,
    }  # fmt: skip
    assert [process.argv[0] for process in others if not process.named] == ["sh", "basename", "ls"]
    assert find(others, "basename").parent.parent is find(others, "./build.sh")


@pytest.mark.docker
def test_arguments_are_redacted(recorded):
    _, token, _, password = find(process_tree(recorded), "basename").argv
    assert token.startswith("<secret:") and password.startswith("<secret:")


@pytest.mark.docker
def test_connections_are_named_and_no_process_can_be_hidden_or_forged(recorded):
    processes = process_tree(recorded)
    assert [connect[:3] for connect in find(processes, "python3", "client.py").connects] == [
        ("127.0.0.9", 8123, None),
        ("127.1.0.1", 8123, "files.test"),
    ]
    assert find(processes, "/opt/orca/real/sh").argv[2] == ": behind the shim"
    assert not [process for process in processes if "forged" in process.argv]
    assert find(processes, "sleep").exit.outlived_agent


@pytest.mark.docker
def test_many_processes_take_few_events(recorded):
    trues = [process for process in process_tree(recorded) if process.argv[0] == "true"]
    assert [process.argv[1] for process in trues] == [str(n + 1) for n in range(100)]
    assert {process.exit for process in trues} == {ExitStatus(0)}
    assert len(recorded.of(ProcessBatch)) == 5  # one before each request, and one at the end


@pytest.mark.docker
def test_the_programs_of_a_long_lived_shell_are_shown_and_tied_to_their_calls(project):
    project.write({"agent.py": AGENT.read_text().replace("def assemble(", LONG_LIVED_SHELL)})
    with ScriptedOrigin([sh("touch 'a b' && env ls none"), sh("cat 'a b'"), say("Done.")]) as origin:
        project.use(origin)
        project.orca("record", "generic-openai", "--", "python3", "agent.py", "Go")
    trace = project.trace()
    first, second = trace.of(ToolCallEvent)
    named = [(process.argv[0], process.call) for process in process_tree(trace) if process.named]
    assert named == [("touch", first), ("env", first), ("cat", second)]
    shown = [" ".join(line.split()) for line in project.orca("show").out.splitlines() if "$ " in line]
    assert [line.partition("$ ")[2] for line in shown] == [
        "touch 'a b' (exit 0)",
        "env ls none (exit 2)",
        "cat 'a b' (exit 0)",
    ]


def test_a_run_without_tracing_says_so(project):
    project.orca("record", "exec", "--no-sandbox", "--", "true")
    trace = project.trace()
    assert (process_tree(trace), tracing_gap(trace)) == ([], "it was turned off by --no-sandbox")
