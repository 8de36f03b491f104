"""Finding adapters, and what they make of an agent's requests and scripts."""

import json
import re
from pathlib import Path

import pytest

from orca import adapters
from orca.adapters import adapter_named, all_adapters, detect_adapter
from orca.base.errors import OrcaError
from orca.capture import shells
from orca.trace.events import Divergence
from orca.wire.dialect import dialect_for
from tests.support.origin import ScriptedOrigin, say
from tests.support.runs import AGENT, sh

MANUAL = (Path(__file__).parents[2] / "docs" / "agents.md").read_text()


def install(folder, source):
    """A package with one entry point, laid out as pip would."""
    (info := folder / "orca_acme-1.0.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: orca-acme\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[orca.adapters]\nacme = orca_acme:ACME\n")
    (folder / "orca_acme.py").write_text(source)


def test_each_name_is_one_adapters_and_each_adapter_is_in_the_manual():
    names = [name for adapter in all_adapters() for name in (adapter.id, *adapter.aliases)]
    assert len(names) == len(set(names))
    for adapter in all_adapters():
        assert any(f"`{name}`" in MANUAL for name in (adapter.id, *adapter.aliases)), adapter.id


def test_the_manual_lists_the_public_names_and_only_fields_that_exist():
    rows = dict(
        re.findall(r"^\| `(\w+)` \| (.*) \|$", MANUAL.partition("| Name | Fields |")[2], re.MULTILINE)
    )
    assert sorted(rows) == adapters.__all__
    for name in rows.keys() - {"asks_to"}:
        kind = getattr(adapters, name)
        listed = set(re.findall(r"`(\w+)`", re.sub(r"\(.*?\)", "", rows[name])))
        assert listed and listed <= {*kind.__dataclass_fields__, *vars(kind)}, name


def test_the_one_agent_on_path_is_detected(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    (tmp_path / "aider").touch(0o755)
    assert detect_adapter().id == "aider"
    (tmp_path / "gemini").touch(0o755)
    with pytest.raises(OrcaError, match="aider, gemini-cli"):
        detect_adapter()


@pytest.mark.docker
def test_the_manuals_adapter_works_from_another_package(project, tmp_path):
    install(tmp_path / "site", re.search(r"```python\n(.*?)```", MANUAL, re.DOTALL)[1])
    program = tmp_path / "tools" / "acme"
    program.parent.mkdir()
    source = (
        AGENT.read_text().replace("ANTHROPIC_BASE_URL", "ACME_URL").replace("ANTHROPIC_API_KEY", "ACME_KEY")
    )
    program.write_text(f"#!/usr/bin/env python3\n{source}")
    program.chmod(0o755)
    project.on_path(program.parent)
    project.env["PYTHONPATH"] = str(tmp_path / "site")
    with ScriptedOrigin([sh("echo Started job j$$$(date +%N) | tee .acme.log"), say("Done.")]) as origin:
        project.use(origin)
        project.orca("record", "acme", "--", "Go")
    replay = project.trace(project.replayed()["traceRunId"])
    assert [event.attrs["level"] for event in replay.of(Divergence)] == ["minor"]

    del project.env["PYTHONPATH"]
    assert "install its adapter" in project.orca("replay", code=1).err


@pytest.mark.parametrize(("source", "problem"), [("ACME = 1", "not an Adapter"), ("1 / 0", "does not load")])
def test_a_broken_package_is_named(project, tmp_path, source, problem):
    install(tmp_path / "site", source)
    project.env["PYTHONPATH"] = str(tmp_path / "site")
    done = project.orca("record", "acme", code=1)
    assert "orca_acme:ACME" in done.err and problem in done.err


@pytest.mark.parametrize(
    ("system", "tools", "side"),
    [
        ("You are a title generator.", [], True),
        ("You are a title generator.", ["bash"], False),
        ("Code.", [], False),
    ],
)
def test_a_title_request_without_tools_is_a_side_call_of_opencode(system, tools, side):
    path = "/v1/chat/completions"
    body = {
        "messages": [{"role": "system", "content": system}, {"role": "user", "content": "Fix add()"}],
        "tools": [{"type": "function", "function": {"name": name}} for name in tools],
    }
    assert adapter_named("opencode").is_side_call(dialect_for("POST", path).parse_request(path, body)) is side


def test_only_the_title_is_a_side_call_in_a_captured_opencode_run(shared):
    path = "/v1/chat/completions"
    bodies = (json.loads(file.read_text()) for file in sorted((shared / "captures/opencode/run1").iterdir()))
    requests = (dialect_for("POST", path).parse_request(path, body) for body in bodies)
    assert list(map(adapter_named("opencode").is_side_call, requests)) == [True, *[False] * 4]


@pytest.mark.parametrize(
    "wrapper",
    [
        "{{ {}; }}; __code=$?; pgrep -g 0 >/tmp/a 2>&1; exit $__code;",
        "_pids=/tmp/a\n(\n  trap 'jobs -p > \"$_pids\"' EXIT\n{}\n)\n__code=$?\nexit $__code",
    ],
)
@pytest.mark.parametrize("command", ["make", "f() { echo a; }\n( f )"])
def test_a_command_is_taken_out_of_geminis_wrapper(wrapper, command):
    assert adapter_named("gemini").unwrap(wrapper.format(command)) == command


def test_a_command_is_taken_out_of_openclaws_two_shells():
    snapshot = "'/tmp/state/cache/shell-snapshots/35a0.sh'"
    outer = ["/bin/sh", "-c", 'echo 1000 > /proc/self/oom_score_adj 2>/dev/null; exec "$0" "$@"']
    inner = ["/bin/bash", "--norc", "-c", f"if [ -r {snapshot} ]; then . {snapshot}; fi\neval 'make && ls'"]
    unwrap = adapter_named("openclaw").unwrap
    assert unwrap(shells._script(outer + inner)) == "make && ls"
    assert unwrap(inner[-1].replace("eval", "export PATH='/usr/bin:/bin'\neval")) == "make && ls"
    assert unwrap(f". {snapshot} >/dev/null 2>&1") is None
    assert unwrap(plain := f". {snapshot} >/dev/null 2>&1; make") == plain
