"""`orca config`: flags that are typed once, and that a stranger's run never gets."""

import json

import pytest

from orca import Options, Orca, OrcaError, UsageError
from orca.permissions.defaults import defaults_path, for_recording, rerun_options
from tests.support.origin import ScriptedOrigin, say
from tests.support.runs import AGENT, sh


def test_set_get_list_and_unset(project):
    project.orca("config", "set", "memory", "2g", "--global")
    project.orca("config", "set", "env", "MODE=two words", "DB_PASS=hunter-two")
    assert project.orca("config", "get", "env").out == "MODE=two words\nDB_PASS=<hidden>\n"
    assert project.orca("config", "--json").json == [
        {"name": "env", "value": ["MODE=two words", "DB_PASS=<hidden>"], "scope": "project"},
        {"name": "memory", "value": "2g", "scope": "global"},
    ]
    project.orca("config", "unset", "env")
    assert project.orca("config", "get", "env", code=1).out == ""
    assert "set NAME VALUE" in project.orca("config", "set", "env", code=2).err
    assert not list(project.dir.iterdir())


@pytest.mark.parametrize(
    ("name", "values", "said"),
    [
        ("alow-host", ["x.test"], "did you mean allow-host"),
        ("sandbox", ["false"], "cannot be switched off"),
        ("memory", ["lots"], "not a size"),
        ("memory", ["1g", "2g"], "takes one text"),
        ("fs", ["maybe"], "true or false"),
        ("pids", ["0"], "1 or more"),
        ("mount", ["missing"], "no such file"),
        ("agent", ["clawed"], "clawed"),
    ],
)
def test_a_bad_default_is_refused_when_it_is_set(tmp_path, name, values, said):
    with pytest.raises(UsageError) as caught:
        Orca(tmp_path).set_config(name, values)
    assert said in f"{caught.value.message} {caught.value.hint}"
    assert not defaults_path().exists()


def test_which_defaults_each_run_gets(tmp_path):
    orca, here = Orca(tmp_path), tmp_path.resolve()
    orca.set_config("max-cost", ["9"], every_project=True)
    orca.set_config("max-cost", ["20"])
    orca.set_config("mount", [".:rw"])
    orca.set_config("allow-host", ["x.test"])
    orca.set_config("upstream-openai", ["http://gateway.test"])
    assert for_recording(here, Options(no_default=["allow-host", "upstream_openai"])) == {
        "max_cost": 20,
        "mount": [f"{here}:rw"],
    }
    assert for_recording(here / "below", Options()) == {"max_cost": 9}
    upstream = {"upstream_openai": "http://gateway.test"}
    own = rerun_options(here, Options(allow_host=["y.test"], max_cost=0), {})
    assert own == Options(allow_host=["x.test", "y.test"], max_cost=0, **upstream)
    assert rerun_options(here, Options(), None) == Options(**upstream)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_file_may_be_edited_by_hand(tmp_path, encoding):
    defaults_path().parent.mkdir()
    defaults_path().write_text('{"*": {"allow_host": ["x.test"],\r\n "cpus": 2}}\r\n', encoding)
    assert for_recording(tmp_path, Options()) == {"allow_host": ["x.test"], "cpus": 2}
    for broken, said in (({"*": {"cpus": "2"}}, "a number"), ({"cpus": 2}, "table"), ({"*": {"x": 1}}, "x")):
        defaults_path().write_text(json.dumps(broken), encoding)
        with pytest.raises(OrcaError, match=f"defaults.json: .*{said}"):
            for_recording(tmp_path, Options())


@pytest.mark.docker
def test_a_recording_needs_no_flag_and_its_bundle_gets_no_default(project):
    project.write({"agent.py": AGENT.read_text()})
    with ScriptedOrigin([sh('echo "$MODE $DB_PASS" | rev > seen.txt'), say("Done.")]) as origin:
        for name in ("anthropic", "openai"):
            project.orca("config", "set", f"upstream-{name}", origin.url)
        project.orca("config", "set", "env", "MODE=mine", "DB_PASS=hunter-two")
        project.orca("config", "set", "fs", "false")
        done = project.orca("record", "--fs", "--json", "--", "python3", "agent.py", "Use hunter-two")
    assert (project.dir / "seen.txt").read_text() == "owt-retnuh enim\n"
    assert "using your defaults for upstream-anthropic, upstream-openai, env\n" in done.err
    assert project.trace().trees()
    assert b"hunter-two" not in (project.trace().dir / "events.jsonl").read_bytes()

    project.orca("export", "--format", "bundle", "-o", "../run.zip")
    project.orca("gc", "--keep", "0")
    strangers = project.orca("replay", "../run.zip", "--json", code=1).json
    assert strangers["filesDiffer"] == ["seen.txt"]
