import json
import shutil
import stat
from pathlib import Path

import pytest
from cryptography.hazmat.primitives import serialization as forms
from cryptography.hazmat.primitives.asymmetric import ec, ed25519

from orca.base.errors import OrcaError
from orca.permissions import grants
from orca.trace.reader import Trace
from tests.share.recorded import command, contents, files_of, members, record, recorded, write_zip
from tests.support.schemas import check_trace
from tests.trace.runs import finish, start

PEM = forms.PrivateFormat.PKCS8, forms.Encoding.PEM, forms.PublicFormat.SubjectPublicKeyInfo
OPENSSH = forms.PrivateFormat.OpenSSH, forms.Encoding.OpenSSH, forms.PublicFormat.OpenSSH


def key_pair(path, form=PEM, key=None, password=None):
    key = key or ed25519.Ed25519PrivateKey.generate()
    lock = forms.BestAvailableEncryption(password) if password else forms.NoEncryption()
    path.write_bytes(key.private_bytes(forms.Encoding.PEM, form[0], lock))
    path.with_suffix(".pub").write_bytes(key.public_key().public_bytes(*form[1:]))
    return path, path.with_suffix(".pub")


@pytest.fixture
def run(project):
    return recorded(project, padding=100_000)


@pytest.fixture
def bundle(run, orca, tmp_path):
    return Path(orca.export("last", tmp_path / "run.zip", format="bundle")["path"])


def test_a_bundle_carries_the_run_and_its_files_and_grants_nothing(run, orca, receiver, tmp_path):
    (run / "machine.json").write_text("about this machine")
    grants.remember(run, {"mount": ["/data:ro"]})
    exported = orca.export("last", tmp_path / "run.zip", format="bundle")
    imported = receiver.import_run(exported["path"])

    copy = Path(imported["runDir"])
    assert (imported["runId"], imported["digest"], imported["new"]) == (run.name, exported["digest"], True)
    assert check_trace(copy).events == Trace(run).events
    assert files_of(copy) == files_of(run)
    assert not (copy / "machine.json").exists()
    assert stat.S_IMODE((tmp_path / "run.zip").stat().st_mode) == 0o600
    assert grants.lookup(copy) is None
    assert grants.lookup(run) is not None


def test_an_entry_left_by_a_deleted_run_does_not_adopt_its_import(run, orca, bundle):
    grants.remember(run, {}, sealed=False)
    shutil.rmtree(run)
    orca.import_run(bundle)
    assert grants.lookup(run) is None


def test_importing_twice_is_fine_but_another_run_of_that_name_is_not_replaced(orca, receiver, bundle):
    assert [receiver.import_run(bundle)["new"] for _ in range(2)] == [True, False]
    before = contents(receiver.cwd)
    orca.scrub(match=["Bill"])
    orca.export("last", bundle, format="bundle")
    with pytest.raises(OrcaError, match="differs"):
        receiver.import_run(bundle)
    assert contents(receiver.cwd) == before


def test_the_digest_covers_every_file(receiver, bundle):
    whole = members(bundle)
    for name in whole.keys() - {"bundle.json"}:
        changed, removed = whole | {name: whole[name] + b" "}, {k: v for k, v in whole.items() if k != name}
        for entries in (changed, removed):
            with pytest.raises(OrcaError, match="after the bundle was made"):
                receiver.import_run(write_zip(bundle, entries))
    assert receiver.list() == []


@pytest.mark.parametrize("form", [PEM, OPENSSH], ids=["pem", "openssh"])
def test_a_signature_is_checked_against_the_key_that_was_asked_for(run, orca, receiver, tmp_path, form):
    private, public = key_pair(tmp_path / "key", form)
    _, other = key_pair(tmp_path / "other", form)
    for path in (private, public):  # as an editor on Windows saves them
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    exported = orca.export("last", tmp_path / "run.zip", sign=private, format="bundle")

    with pytest.raises(OrcaError, match="not by SHA256:"):
        receiver.import_run(exported["path"], other)
    for signer in (None, public):
        imported = receiver.import_run(exported["path"], signer)
        assert (imported["signer"], imported["verified"]) == (exported["signer"], signer is not None)


def test_a_signature_cannot_be_stripped_or_moved(run, orca, receiver, bundle, tmp_path):
    private, public = key_pair(tmp_path / "key")
    with pytest.raises(OrcaError, match="not signed"):
        receiver.import_run(bundle, public)
    signature = members(orca.export("last", bundle, sign=private, format="bundle")["path"])["bundle.sig"]
    orca.scrub(match=["Bill"])
    forged = members(orca.export("last", bundle, format="bundle")["path"]) | {"bundle.sig": signature}
    with pytest.raises(OrcaError, match="signature is not valid"):
        receiver.import_run(write_zip(bundle, forged), public)


def test_a_key_that_cannot_sign_says_why_and_writes_nothing(run, orca, tmp_path):
    keys = {
        "passphrase": key_pair(tmp_path / "locked", password=b"open sesame")[0],
        "not an Ed25519 private": key_pair(tmp_path / "ec", key=ec.generate_private_key(ec.SECP256R1()))[0],
        "PEM or OpenSSH": tmp_path / "locked.pub",
        "No such file": tmp_path / "absent",
    }
    for message, key in keys.items():
        with pytest.raises(OrcaError, match=message):
            orca.export("last", tmp_path / "run.zip", sign=key, format="bundle")
    assert not (tmp_path / "run.zip").exists()


def test_a_run_that_is_being_recorded_is_not_exported(project, orca, tmp_path):
    writer = record(project)
    with pytest.raises(OrcaError, match="still being recorded"):
        orca.export("last", tmp_path / "run.zip", format="bundle")
    finish(writer)


def test_the_disclosure_names_what_each_format_holds(run, orca):
    lines = "\n".join(orca.disclosure("last", "bundle"))
    for expected in ("exec agent 'Bill Acme", "/srv/project", "1 model call in", "2 files in 2 snapshots"):
        assert expected in lines
    assert "snapshots" not in "\n".join(orca.disclosure("last", "html"))


def test_the_disclosure_names_the_settings_that_a_run_keeps(project, orca):
    writer = start(
        project, start={"adapter_facts": {"server": "https://llm.corp.test"}, "agent_env": {"M": "big"}}
    )
    finish(writer)
    lines = "\n".join(orca.disclosure())
    assert "server=https://llm.corp.test" in lines and "M=big" in lines


@pytest.mark.parametrize(
    ("rule", "words"), [("typed", "typed"), ("stdin", "piped"), ("session", "resumed"), ("verify", "check")]
)
def test_the_disclosure_names_input_that_no_request_need_hold(project, orca, rule, words):
    writer = start(project)
    writer.append("note", "orca", turn=0, attrs={"rule": rule})
    finish(writer)
    assert words in "\n".join(orca.disclosure())


@pytest.mark.parametrize(
    ("version", "line"),
    [("2.1.4", "orca image build claude-code@2.1.4"), ("1; rm -rf ~\x1b[2J", "orca image build claude")],
)
def test_import_says_what_a_replay_would_run(project, orca, receiver, capsys, tmp_path, version, line):
    finish(
        start(project, adapter={"id": "claude-code", "harness_version": version}, argv=["claude", "\x1b[2J"])
    )
    path = orca.export("last", tmp_path / "run.zip", format="bundle")["path"]
    code, out, _ = command(receiver.cwd, capsys, "import", path)
    assert code == 0
    assert f"{line}\n" in out
    assert "\x1b" not in out
    document = json.loads(command(receiver.cwd, capsys, "import", path, "--json")[1])
    assert document["architecture"] == Trace(orca.run_dir()).manifest.platform.arch
    assert (document["command"], document["agentVersion"]) == (["claude", "\x1b[2J"], version)


def test_a_plain_zip_of_the_published_example_imports_with_a_warning(shared, receiver, logs, tmp_path):
    run = shared / "traces" / "run_9f2c14a03b71"
    entries = {f"{run.name}/{name}": data for name, data in contents(run).items()}
    imported = receiver.import_run(write_zip(tmp_path / "plain.zip", entries))
    assert Trace(imported["runDir"]).integrity() == "verified"
    assert [log.event for log in logs] == ["import.plain"]
