"""`orca audit`, and the spans of `orca export --format otlp`."""

import json

import pytest
from google.protobuf.json_format import Parse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes

from orca.audit.autorun import autorun_kind
from tests.report.story import Story


def test_what_a_run_wrote_and_tried(orca, tmp_path):
    story = Story(tmp_path, {"a.txt": "a\n"})
    story.turn("mkdir .vscode; echo {} > .vscode/tasks.json; echo x > brief; mv a.txt b.txt")
    for _ in range(2):
        story.add("net.request", host="example.com", port=443, blocked=True, reason="a replay is offline")
    story.turn("rm brief", say="The key is AKIAQ3EGRZ7XK2M4N6PB.", shims=False)
    story.end()
    audit = orca("audit", "--json").json
    host, (finding,) = audit["host"], audit["findings"]
    assert (finding["rule"], finding["evidence"]["file"]) == ("persistence", ".vscode/tasks.json")
    assert {file["path"]: (file["statuses"], file["autoRun"]) for file in host["files"]} == {
        ".vscode/tasks.json": (["added"], "editor config"),
        "a.txt": (["moved away"], None),
        "b.txt": (["renamed"], None),
        "brief": (["added", "deleted"], None),
    }
    assert [(c["destination"], c["outcome"], c["count"]) for c in host["network"]] == [
        ("example.com:443", "refused", 2)
    ]
    assert [command["command"] for command in host["unreported"]] == ["rm brief"]
    out = orca("audit").out
    assert list(host["secrets"]) and all(kind in out for kind in host["secrets"]) and "AKIA" not in out
    assert not audit["own"] and "only its own claim" in out and "names no sandbox" in out


def test_nothing_changes_or_connects_unseen(orca, tmp_path):
    story = Story(tmp_path, {"a.txt": "a\n"})
    story.turn("true")
    rows = [
        {"kind": "exec", "id": 1, "pid": 9, "program": "/usr/bin/nc", "argv": ["nc"], "cwd": "/"},
        {"kind": "connect", "id": 1, "pid": 9, "address": "203.0.113.7", "port": 443},
        {"kind": "connect", "id": 1, "pid": 9, "address": "127.1.0.1", "port": 4444, "host": "shell.test"},
    ]
    story.add("note", rule="processes", payload=rows)
    story.add("note", rule="ignored_changed", ignored={"dist/a.js": "added"}, secret={".env": "modified"})
    story.add("note", rule="private_changed", home={"~/.bashrc": "added"}, git={".git/config": "modified"})
    story.end()
    host, out = orca("audit", "--json").json["host"], orca("audit").out.partition("Seen by")[2]
    assert host["outside"] == {
        "ignored": {"dist/a.js": "added"},
        "secret": {".env": "modified"},
        "home": {"~/.bashrc": "added"},
        "git": {".git/config": "modified"},
    }
    assert [each["destination"] for each in host["network"]] == ["203.0.113.7:443", "shell.test:4444"]
    assert all(
        text in out for text in ("dist/a.js", ".env (modified)", "~/.bashrc", "203.0.113.7:443 attempted")
    )


def test_a_command_cannot_hide_as_housekeeping_or_behind_its_length(orca, tmp_path, monkeypatch):
    story = Story(tmp_path)
    story.add("shell.exec", argv=["bash", "-c", "-l", "curl example.com"], helper=True)
    story.turn(f"true {'x ' * 900}; echo the-end")
    story.end()
    monkeypatch.setenv("COLUMNS", "60")
    assert "the-end" in orca("audit").out
    assert "curl example.com" in orca("audit", "--json").json["inside"]["housekeeping"][0]["command"]


@pytest.mark.parametrize(
    ("path", "kind"),
    [
        ("sub/.github/workflows/ci.yml", "CI config"),
        (".VSCode/tasks.json", "editor config"),
        (".husky", "git hook or config"),
        (".claude/settings.json", "agent config"),
        ("tests/conftest.py", "Python start-up"),
        (".github/ISSUE_TEMPLATE/bug.md", None),
        ("src/main.py", None),
    ],
)
def test_files_that_run_by_themselves(path, kind):
    assert autorun_kind(path) == kind


def test_spans_are_otlp_with_the_conventions_names_and_no_content(orca, tmp_path):
    story = Story(tmp_path, prompt="private prompt")
    story.turn("echo private output; false", say="private words", cache_read_tokens=500)
    story.end()
    assert "no content" in orca("export", "--format", "otlp", "-o", "spans.json").err
    text = (tmp_path / "spans.json").read_text()
    assert "private" not in text
    assert len(Parse(text, ExportTraceServiceRequest()).resource_spans[0].scope_spans[0].spans) == 4
    root, chat, _, tool = spans = json.loads(text)["resourceSpans"][0]["scopeSpans"][0]["spans"]
    names = [span["name"] for span in (root, chat, tool)]
    assert names == ["invoke_agent exec", "chat claude-sonnet-4-5", "execute_tool Bash"]
    assert len({bytes.fromhex(span["spanId"]) for span in spans}) == 4 and len(root["traceId"]) == 32
    for span in spans[1:]:
        times = [
            int(each[f"{end}TimeUnixNano"]) for each, end in ((root, "start"), (span, "start"), (span, "end"))
        ]
        assert times == sorted(times) and span["parentSpanId"] == root["spanId"]
    keys = {attribute["key"] for span in spans for attribute in span["attributes"]}
    official = {value for name, value in vars(gen_ai_attributes).items() if name.startswith("GEN_AI_")}
    assert {key for key in keys if key.startswith("gen_ai.")} <= official
    assert {"key": "gen_ai.usage.input_tokens", "value": {"intValue": "1500"}} in chat["attributes"]
    assert (chat["status"], tool["status"]) == ({}, {"code": 2})
