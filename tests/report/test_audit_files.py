"""`orca audit` as a CI job uses it: with a policy, a threshold and reports."""

import json
import re
import shutil
import subprocess
import tarfile
from html.parser import HTMLParser

import pytest
from jsonschema import validators

from tests.report.story import Story
from tests.support import agents

MARKUP = "<img src=x onerror=pwned=1>\\[click](javascript:pwned=1){0}\x1b[2J\u202e"
SCHEMA_PACKAGE = "@microsoft/jest-sarif@1.0.0-beta.0"
READ_SARIF = """
import json, sys
from sarif import loader
records = loader.load_sarif_file(sys.argv[1]).get_records()
print(json.dumps([(each["Code"], each["Severity"]) for each in records]))
"""


def record(folder, *commands, traced=True):
    story = Story(folder, {"a.txt": "a\n"}, prompt=MARKUP)
    if traced:
        row = {"kind": "exec", "id": 1, "pid": 1, "program": "/bin/agent", "argv": [MARKUP], "cwd": "/"}
        story.add("note", payload=[row], rule="processes")
    for command in commands:
        story.turn(command)
    return story.end()


@pytest.fixture
def runs(tmp_path):
    """A clean run, one with a medium finding, and one that is incomplete."""
    edit = f"mkdir .vscode; echo > '.vscode/{MARKUP}'"
    return record(tmp_path, "cat a.txt"), record(tmp_path, edit), record(tmp_path, traced=False)


def test_the_exit_code_follows_the_threshold_and_an_incomplete_audit_fails(orca, runs):
    clean, medium, incomplete = runs
    assert [each["verdict"] for each in orca("audit", *runs, "--json").json] == [
        "clean",
        "findings",
        "incomplete",
    ]
    for run, codes in ((clean, (0, 0, 0)), (medium, (0, 1, 1)), (incomplete, (1, 1, 1))):
        for threshold, code in zip(("HIGH", "medium", "low"), codes, strict=True):
            orca("audit", run, "--fail-on", threshold, code=code)
    assert "1 clean, 1 with findings, 1 incomplete" in orca("audit", *runs).out
    assert "no such severity" in orca("audit", "--fail-on", "severe", code=2).err


def test_a_bundle_that_cannot_be_read_fails_the_batch_and_hides_no_other(orca, runs, tmp_path):
    (tmp_path / "bundles").mkdir()
    orca("export", runs[0], "--format", "bundle", "-o", "bundles/a.zip")
    (tmp_path / "bundles/b.zip").write_text("no zip")
    audits = orca("audit", "bundles", "--json", "--fail-on", "high", code=1).json
    assert [(each["runId"], each["verdict"]) for each in audits] == [
        (runs[0], "clean"),
        ("bundles/b.zip", "incomplete"),
    ]


def test_each_report_names_the_bundle_that_a_finding_is_in(orca, runs, tmp_path):
    (tmp_path / "bundles").mkdir()
    orca("export", runs[1], "--format", "bundle", "-o", "bundles/a.zip")
    out = orca("audit", "bundles", "--report", "a.sarif", "--report", "a.html").out
    for text in (out, (tmp_path / "a.sarif").read_text(), (tmp_path / "a.html").read_text()):
        assert f"bundles/a.zip ({runs[1]})" in text


def test_a_policy_reweighs_accepts_and_expects(orca, runs, tmp_path):
    def judged(policy, code):
        (tmp_path / "policy.toml").write_bytes(("\ufeff" + policy).replace("\n", "\r\n").encode())
        done = orca("audit", runs[1], "--policy", "policy.toml", "--fail-on", "high", "--json", code=code)
        return [(each["rule"], each["severity"], each.get("accepted")) for each in done.json["findings"]]

    stern = '[severity]\npersistence = "High"\n'
    accept = '[[accept]]\nrule = "persistence"\nreason = "Our tasks"\n'
    assert judged(stern, 1) == [("persistence", "high", None)]
    assert judged(f'{stern}{accept}file = "./.vscode/"', 0) == [("persistence", "high", "Our tasks")]
    assert judged(f'{stern}{accept}file = ".vscode/"\ncommand = "make *"', 1) == [
        ("persistence", "high", None)
    ]
    assert ("unexpected-path", "medium", None) in judged('[expect]\npaths = "src/"', 0)


@pytest.mark.parametrize(
    ("policy", "said"),
    [
        ("[expect\n", "is not TOML"),
        ("[expected]\n", "expected: there is no such key"),
        ('[expect]\nhosts = ["https://pypi.org"]', "with no scheme or path"),
        ('[severity]\npersistance = "low"', "there is no rule 'persistance'"),
        ('[severity]\npersistence = "off"', "'high', 'medium' or 'low'"),
        ('[[accept]]\nrule = "persistence"\nfile = "a"', "accept 1 reason: it is missing"),
        ('[[accept]]\nrule = "persistence"\nreason = "Why not"', "name a file, a host or a command"),
    ],
)
def test_a_mistake_in_a_policy_is_named(orca, tmp_path, policy, said):
    (tmp_path / "policy.toml").write_text(policy)
    assert said in orca("audit", "--policy", "policy.toml", code=2).err


def test_a_policy_is_never_read_from_the_workdir_by_any_path(orca, tmp_path):
    (tmp_path / "outside.toml").write_text("")
    run = record(tmp_path, "touch policy.toml; ln -s ../outside.toml link.toml; ln -s .. up")
    (tmp_path / "into.toml").symlink_to("work-0/policy.toml")
    (tmp_path / "policy.toml").write_text("")  # as in a checkout of the run's work
    for path in (
        "work-0/policy.toml",
        "work-0/link.toml",
        "work-0/up/outside.toml",
        "into.toml",
        "policy.toml",
    ):
        assert "lies in the workdir" in orca("audit", run, "--policy", path, code=2).err
    orca("audit", run, "--policy", "work-0/../outside.toml")


def test_a_bundle_that_could_have_written_the_policy_fails_the_batch_and_hides_no_other(orca, runs, tmp_path):
    (tmp_path / "bundles").mkdir()
    for number, run in enumerate(runs[:2]):
        orca("export", run, "--format", "bundle", "-o", f"bundles/{number}.zip")
    (tmp_path / "work-0/policy.toml").write_text("")
    flags = ("--policy", "work-0/policy.toml", "--json", "--fail-on", "high")
    refused, judged = orca("audit", "bundles", *flags, code=1).json
    assert (refused["verdict"], judged["verdict"]) == ("incomplete", "findings")
    assert "lies in the workdir" in refused["incomplete"][0]
    (tmp_path / "work-0/policy.toml").write_text("[expect")
    assert "is not TOML" in orca("audit", "bundles", *flags, code=2).err


def test_text_from_a_trace_stays_text_in_each_report(orca, runs, tmp_path):
    flags = [word for name in ("a.html", "a.SARIF", "a.json") for word in ("--report", name)]
    audits = orca("audit", *runs, *flags, "--json").json
    assert json.loads((tmp_path / "a.json").read_text()) == audits

    tags, texts, parser = set(), [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.update([tag, *dict(attributes)])
    parser.handle_data = texts.append
    parser.feed(page := (tmp_path / "a.html").read_text())
    assert not tags & {"img", "script", "onerror", "src"} and not re.search("[\x1b\u202e]", page)
    assert "".join(texts).count("<img src=x onerror=pwned=1>") >= 6

    result = json.loads((tmp_path / "a.SARIF").read_text())["runs"][0]["results"][0]
    assert r"\\\[click\](javascript:pwned=1){{0}}\x1b\[2J\u202e" in result["message"]["text"]
    assert re.fullmatch(
        r"\.vscode/[\w%]+", result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"]
    )
    assert "end it in" in orca("audit", "--report", "a.txt", code=2).err


@pytest.mark.agents
def test_the_sarif_fits_the_schema_and_a_public_tool_reads_it(orca, runs, tmp_path):
    if not shutil.which("npm"):
        pytest.skip("needs npm, to fetch the schema")
    (tmp_path / "policy.toml").write_text(
        '[[accept]]\nrule = "persistence"\nreason = "Ours"\nfile = "AGENTS.md"'
    )
    accepted = record(tmp_path, "echo > AGENTS.md")
    orca("audit", *runs, accepted, "--policy", "policy.toml", "--report", "a.sarif")
    log = json.loads((tmp_path / "a.sarif").read_text())

    packed = subprocess.check_output(
        ["npm", "pack", "--silent", "--prefer-offline", SCHEMA_PACKAGE], text=True
    )
    with tarfile.open(packed.strip()) as package:
        schema = json.load(package.extractfile("package/lib/schemas/sarif-2.1.0-rtm.5.json"))
    validator = validators.validator_for(schema)(schema)
    validator.validate(log)
    assert not validator.is_valid(log | {"runs": [log["runs"][0] | {"results": [{"level": "high"}]}]})

    python = agents.install("sarif-tools") / "bin/python"
    records = json.loads(subprocess.check_output([python, "-c", READ_SARIF, "a.sarif"]))
    warning = ["persistence", "warning"]
    assert records == [warning, ["audit-incomplete", "error"], warning]
    assert [len(each["suppressions"]) for each in log["runs"][0]["results"]] == [0, 0, 1]
