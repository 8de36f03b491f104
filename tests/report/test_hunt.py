"""The morning after: reports on a run of the real Claude Code that deleted a file and broke a test."""

import shlex
import subprocess

import pytest

from tests.report.night import SHOP, TASK, VERIFY

pytestmark = pytest.mark.docker


def test_show_leads_with_the_failed_check_and_the_deletion(night):
    lines = night.orca("show", night.run).out.splitlines()
    check, bisect, deleted, blame = lines[lines.index("Needs attention") + 1 :][:4]
    assert check.endswith(f"`{VERIFY}` failed (exit 1), yet the run exited 0")
    assert shlex.split(bisect) == ["orca", "bisect", night.run, "--verify", VERIFY]
    assert deleted.endswith("deleted rates.txt, todo.txt, by `rm *.txt`")
    assert shlex.split(blame) == ["orca", "blame", night.run, "rates.txt"]
    assert f"Asked     {TASK}" in lines
    rows = [line for line in lines if line[:3].strip().isdigit()]
    assert any("rm *.txt" in row for row in rows) and len(rows) < 30
    assert not any("housekeeping" in row for row in rows)


def test_blame_names_the_command_that_never_spelled_the_path(night):
    (change,) = night.orca("blame", night.run, "rates.txt", "--json").json["changes"]
    (cause,) = change["causes"]
    assert (change["turn"], change["status"], cause["summary"]) == (4, "deleted", "rm *.txt")
    assert night.trace(night.run).event(cause["seq"]).attrs["input"]["command"] == "rm *.txt"
    assert cause["said"]["text"] == "The tests pass. The text files are stale notes."
    assert "-DE 0.19" in change["patch"]


def test_bisect_names_the_turn_that_broke_the_test(night):
    before, runs = night.contents(), set((night.dir / ".orca/runs").iterdir())
    out = night.orca("bisect", night.run, "--verify", VERIFY).out  # the origin is gone, so no model is called
    assert out.startswith(f"Turn 4 broke `{VERIFY}`\n")
    for evidence in ("Bash rm *.txt", "stale notes", "-DE 0.19", "No such file or directory: 'rates.txt'"):
        assert evidence in out
    assert (night.contents(), set((night.dir / ".orca/runs").iterdir())) == (before, runs)


def test_bisect_probes_have_no_network_and_do_not_reach_the_project(night):
    last = night.trace(night.run).events[-1].seq
    verify = 'touch probed && test "$(ls /sys/class/net)" = lo'
    result = night.orca("bisect", night.run, "--verify", verify, "--from", last, "--json", code=1).json
    assert result["step"] is None and [probe["passed"] for probe in result["probes"]] == [True]
    assert not (night.dir / "probed").exists()


def test_a_command_that_cannot_start_is_no_result(night):
    done = night.orca("bisect", night.run, "--verify", "no-such-program", code=1)
    assert "cannot start" in done.err and "no-such-program" in done.err and not done.out


def test_the_patch_leads_from_the_first_files_to_the_last(night, tmp_path):
    night.orca("checkout", night.run, "--at", 0, tmp_path / "copy")
    assert {path.name: path.read_text() for path in (tmp_path / "copy").iterdir()} == SHOP
    patch = night.orca("diff", night.run).out
    subprocess.run(["git", "apply"], cwd=tmp_path / "copy", input=patch, text=True, check=True)
    ended = {name: data for name, data in night.contents().items() if "/" not in name}
    assert {path.name: path.read_bytes() for path in (tmp_path / "copy").iterdir()} == ended


def test_audit_tells_the_host_from_the_inside(night):
    audit = night.orca("audit", night.run, "--json").json
    assert audit["own"] and audit["host"]["sandbox"]["enforced"]["network"] == "none"
    assert {file["path"]: file["statuses"] for file in audit["host"]["files"]}["rates.txt"] == ["deleted"]
    ran = [(each["command"], each["exitCode"]) for each in audit["inside"]["commands"]]
    assert ran[:2] == [(VERIFY, 0), ("rm *.txt", 0)] and ran[-1] == (VERIFY, 1)
    assert audit["host"]["unreported"] == []
    inventory = night.orca("audit", night.run).out.partition("Seen by the host")[2]
    host, _, inside = inventory.partition("Reported from inside")
    assert "rates.txt" in host and "rm *.txt" not in host and "rm *.txt" in inside
