import json
import shutil
from pathlib import Path

import pytest

from orca.base.errors import OrcaError, UsageError
from orca.permissions import grants
from orca.redact.restoration import restore
from orca.trace.events import ModelResponse
from orca.trace.notes import SecretInSnapshot, TreeCorrected
from orca.trace.reader import Trace
from orca.wire.dialect import dialect_named
from orca.workspace.snapshot_store import SnapshotStore
from orca.workspace.transfer import search_store
from tests.share.recorded import ABOUT, NAME, command, contents, files_of, record, recorded, request
from tests.support.schemas import check_trace
from tests.trace.runs import finish, start

KEY = "sk-" + "a1B2c3D4e5F6g7H8i9J0" * 2


def said(body):
    return "".join(block.text for block in dialect_named("anthropic").parse_reply(200, body).blocks)


def everything(run):
    """The files as they are stored, and each payload decoded; snapshots aside."""
    trace = Trace(run)
    stored = [data for name, data in contents(run).items() if name.parts[0] != "fs"]
    return b"".join([*stored, *(trace.body_bytes(event) or b"" for event in trace.events)])


def noted(run):
    trace, shadow = Trace(run), SnapshotStore(run / "fs")
    return {
        note.placeholder: shadow.blob(note.blob)[note.offset :][: note.length]
        for note in trace.of(SecretInSnapshot)
    }


@pytest.mark.parametrize("padding", [0, 5000, 100_000], ids=["inline", "blob", "packed"])
def test_a_literal_goes_from_every_place_and_the_run_stays_whole(project, orca, padding):
    run = recorded(project, padding=padding)
    (run / "mcp-frames.jsonl").write_text(json.dumps({"raw": json.dumps({"text": NAME})}) + "\n")
    assert b"Acme" in everything(run)
    result = orca.scrub(match=[NAME], drop_fs=True)

    assert (result["removed"], result["fsMatches"], result["clean"]) == (6, 1, True)
    trace = check_trace(run)
    assert b"Acme" not in everything(run)
    assert b"Bank" not in everything(run)
    assert said(trace.body(trace.of(ModelResponse)[0])) == trace.manifest.argv[2].replace("Bill", "For")
    assert not (run / "fs").exists()
    assert [path.name for path in run.parent.iterdir()] == [run.name]


def test_snapshots_that_hold_the_text_are_no_all_clear_but_can_restore_a_reply(project, capsys):
    run = recorded(project)
    code, out, err = command(project, capsys, "scrub", "--match", NAME)
    assert code == 0
    assert "NOT gone" in out
    assert "still hold the text, in 1 object" in err
    trace = check_trace(run)
    values = {placeholder: value.decode() for placeholder, value in noted(run).items()}
    assert said(restore(trace.body(trace.of(ModelResponse)[0]), values).text) == f"For {NAME}"
    assert trace.events[-1].type == "run.end"


def test_rewritten_snapshots_lose_the_text_and_the_events_follow(project, orca):
    writer = record(project, "Acme Bank", files={"Acme Bank.txt": "to Acme Bank\n", "other": "same\n"})
    old_trees = Trace(writer.dir).trees()
    writer.write(TreeCorrected(tree=old_trees[1]), turn=1)
    run = finish(writer)
    result = orca.scrub(match=["Acme Bank"], rewrite_fs=True)

    trace = check_trace(run)
    placeholder = trace.manifest.argv[2].removeprefix("Bill ")
    assert (result["fsMatches"], result["fsRemaining"], result["clean"]) == (3, 0, True)
    assert files_of(run, 0) == {f"{placeholder}.txt": f"to {placeholder}\n".encode(), "other": b"same\n"}
    assert search_store(run / "fs", lambda data: b"Acme" in data) == []
    assert trace.of(TreeCorrected)[0].tree == trace.trees()[1] != old_trees[1]
    assert noted(run) == {placeholder: placeholder.encode()}


def test_a_secret_that_only_the_files_kept_is_found_and_its_note_stays_true(project, orca):
    token = "Zq8vT3kLw9Xb2RmN7cYp4HsJ6dFg1AeU"
    writer = record(project, token, files={"config": f"Acme\n{token}\n", "fixture": KEY})
    trace = Trace(writer.dir)
    placeholder = trace.manifest.argv[2].removeprefix("Bill ")
    blob = next(
        oid for path, _, oid in SnapshotStore(writer.dir / "fs").files(trace.trees()[0]) if path == "config"
    )
    writer.write(SecretInSnapshot(placeholder=placeholder, blob=blob, offset=5, length=len(token)), turn=1)
    run = finish(writer)
    assert "1 secret in those files" in "\n".join(orca.disclosure())
    assert (orca.scrub()["fsRemaining"], noted(run)) == (2, {placeholder: token.encode()})

    assert orca.scrub(match=["Acme"], rewrite_fs=True)["fsRemaining"] == 0
    assert noted(run) == {placeholder: placeholder.encode()}
    assert Trace(run).noted_secrets(SnapshotStore(run / "fs").blob) == {}
    assert files_of(run)["fixture"].startswith(b"<secret:sk_api_key:")


def test_a_file_that_cannot_be_rewritten_is_still_reported(project, orca):
    recorded(project, files={"export.csv": NAME.encode("utf-16")})
    result = orca.scrub(match=[NAME], rewrite_fs=True)
    assert (result["fsRemaining"], result["clean"]) == (1, False)


def test_saved_git_state_is_never_corrupted(project, orca):
    git = recorded(project, "other") / "workspace" / "git" / "0"
    git.mkdir(parents=True)
    (git / "config").write_text("[user]\nname = Acme\n")
    (git / "index").write_bytes(b"DIRC\0Acme.txt")
    assert [place["where"] for place in orca.scrub(match=["Acme"])["reverted"]] == ["workspace/git/0/index"]
    assert "Acme" not in (git / "config").read_text()
    assert (git / "index").read_bytes() == b"DIRC\0Acme.txt"
    assert orca.scrub(match=["Acme"], rewrite_fs=True)["clean"]
    assert not git.parents[1].exists()


def test_a_dry_run_reports_the_same_and_changes_nothing(project, orca):
    recorded(project)
    before = contents(project)
    planned = orca.scrub(match=[NAME], rewrite_fs=True, dry_run=True)
    assert contents(project) == before
    assert orca.scrub(match=[NAME], rewrite_fs=True) == planned | {"dryRun": False}


def test_a_scrub_that_finds_nothing_keeps_the_log_as_it_was(project, orca):
    run = recorded(project, padding=100_000)
    before = [(run / name).read_bytes() for name in ("events.jsonl", "manifest.json", "bodies.zst")]
    assert orca.scrub(match=["absent"])["clean"]
    assert [(run / name).read_bytes() for name in ("events.jsonl", "manifest.json", "bodies.zst")] == before


@pytest.mark.parametrize("literal", ["model.request", "anthropic", "user", "messages", "4815162342", '"m", '])
def test_what_cannot_be_rewritten_is_put_back_and_never_counted(project, orca, logs, literal):
    writer = start(project)
    body = request("hello")[:-1] + ', "seed": 4815162342}'
    writer.append("model.request", "agent", turn=1, attrs=ABOUT, body=body)
    run = finish(writer)
    before = (run / "events.jsonl").read_bytes()
    result = orca.scrub(match=[literal])
    assert ([place["where"] for place in result["reverted"]], result["removed"]) == (["event 1"], 0)
    assert not result["clean"]
    assert [log.event for log in logs] == ["scrub_reverted"]
    assert (run / "events.jsonl").read_bytes() == before


def test_damage_is_scrubbed_or_reported_and_never_sealed_over(project, orca):
    run = recorded(project, "Acme Bank", padding=5000)
    next(run.glob("blobs/*/*")).write_text('"Acme Bank"')
    with (run / "events.jsonl").open("a") as log:
        log.write('{"seq": 99, "payload": "to Acme Bank, and')
    result = orca.scrub(match=["Acme Bank"], drop_fs=True)
    assert result["reverted"] == [{"where": "event 2", "reason": "its payload cannot be read"}]
    assert b"Acme" not in (run / "events.jsonl").read_bytes()
    assert Trace(run).integrity() == "mismatch"


def test_relatives_that_hold_the_text_are_named(project, orca):
    parent = recorded(project).name
    run = recorded(project, parent_run=parent, fork_point=1).name
    child = recorded(project, parent_run=run, fork_point=1).name
    finish(start(project, parent_run=run, fork_point=1))
    recorded(project)
    result = orca.scrub(run, match=[NAME], drop_fs=True)
    assert (set(result["relatives"]), result["clean"]) == ({parent, child}, False)


def test_a_run_stays_the_users_own_but_never_becomes_so(project, orca):
    own, tampered, stranger = (recorded(project) for _ in range(3))
    for run in (own, tampered):
        grants.remember(run, {"env": [f"CUSTOMER={NAME}", f"KEY={KEY}"]})
    (tampered / "kept.json").write_text("{}")
    for run in (own, tampered, stranger):
        orca.scrub(run.name, match=[NAME])
    customer, key = grants.lookup(own)["env"]
    assert customer.startswith("CUSTOMER=<secret:scrub:")
    assert key == f"KEY={KEY}"
    assert not grants.entry_path(tampered.name).exists()
    assert grants.lookup(stranger) is None


def test_the_detectors_reach_a_run_that_orcareplay_wrote(shared, project, orca):
    source = shared / "traces" / "run_9f2c14a03b71"
    run = shutil.copytree(source, project / ".orca" / "runs" / source.name, copy_function=shutil.copyfile)
    log = run / "events.jsonl"
    log.write_text(log.read_text().replace('"JWT"', f'"{KEY}"'))
    result = orca.scrub(match=["src/auth.ts"])
    assert result["byRule"]["sk_api_key"] == 1
    assert KEY.encode() not in everything(run)
    assert b"src/auth.ts" not in everything(run)
    assert len(Trace(run).events) == 26


def test_a_scrub_that_is_cut_short_leaves_the_old_run(project, orca, monkeypatch):
    run = recorded(project)
    before, rename = contents(project), Path.rename

    def interrupted(path, target):
        if target == run and path.parent.name != "replaced":
            raise KeyboardInterrupt
        return rename(path, target)

    monkeypatch.setattr(Path, "rename", interrupted)
    with pytest.raises(KeyboardInterrupt):
        orca.scrub(match=[NAME])
    assert contents(project) == before | {Path(".orca/index.lock"): b""}


@pytest.mark.parametrize("argv", [["--match", ""], ["--matches", "a,"], ["--drop-fs", "--rewrite-fs"]])
def test_bad_flags_are_a_usage_error(project, capsys, argv):
    recorded(project)
    assert command(project, capsys, "scrub", *argv)[0] == UsageError.exit_code


def test_a_list_is_split_at_its_commas_unless_they_are_escaped(project, capsys):
    run = recorded(project, "Doe, Jane and Acme")
    out = command(project, capsys, "scrub", "--match", r"Doe\, Jane,Acme", "--rewrite-fs", "--json")[1]
    assert json.loads(out)["clean"]
    assert Trace(run).manifest.argv[2].count("<secret:scrub:") == 2


def test_a_run_that_is_being_recorded_is_not_scrubbed(project, orca):
    writer = record(project)
    with pytest.raises(OrcaError, match="still being recorded"):
        orca.scrub(match=[NAME])
    finish(writer)
