"""Every right, for the user's own run and a stranger's, in each mode."""

import ast
from dataclasses import MISSING, asdict, fields
from pathlib import Path

import pytest

import orca
from orca import Options
from orca.base.mount import Mount
from orca.permissions import Permissions, permissions_for

HERE, Y, N = Path("/project"), True, False
RUNS = [("record", {}), ("replay", {}), ("fork", {}), ("replay", None), ("fork", None)]
# fmt: off
RIGHTS = {
    #                    own record  own replay  own fork   stranger's replay and fork
    "mounts":           ((),         (),         (),        (),         ()),
    "project":          (HERE,       HERE,       HERE,      None,       None),
    "user_programs":    (Y,          Y,          Y,         N,          N),
    "user_caches":      (Y,          Y,          Y,         N,          N),
    "unconfined":       (Y,          Y,          Y,         N,          N),
    "variables":        ({},         {},         {},        {},         {}),
    "secret_files":     (Y,          Y,          Y,         N,          N),
    "user_settings":    (Y,          Y,          Y,         N,          N),
    "terminal":         (Y,          Y,          Y,         N,          N),
    "recorded_choices": (Y,          Y,          Y,         N,          N),
    "keeps_memory":     (Y,          N,          N,         N,          N),
    "keeps_grants":     (Y,          Y,          Y,         N,          N),
    "network":          ("public",   "none",     "granted", "none",     "granted"),
    "hosts":            ((),         (),         (),        (),         ()),
    "push_remotes":     ((),         (),         (),        (),         ()),
    "named_providers":  (Y,          Y,          Y,         N,          N),
    "inference_only":   (N,          Y,          Y,         Y,          Y),
    "hosted_tools":     (Y,          N,          N,         N,          N),
    "agent_auth":       (Y,          N,          N,         N,          N),
    "timeout":          (None,       None,       None,      3600,       3600),
    "max_turns":        (None,       None,       None,      50,         50),
    "max_cost":         (None,       None,       None,      5,          5),
    "unpriced_model":   (N,          N,          N,         Y,          Y),
    "free_retrieval":   (Y,          Y,          Y,         N,          N),
}
# fmt: on


@pytest.mark.parametrize("column", range(len(RUNS)))
def test_the_rights_of_a_run_with_no_flags(column):
    mode, grants = RUNS[column]
    expected = {right: values[column] for right, values in RIGHTS.items()}
    assert asdict(permissions_for(mode, Options(), grants, HERE)) == expected


def test_flags_grant_a_strangers_fork_what_they_name():
    options = Options(
        mount=["/data:ro", "/a:b:rw"], env=["A=1"], allow_host=["x.test"], max_cost=0, allow_hosted_tools=True
    )
    got = permissions_for("fork", options, None, HERE)
    assert got.mounts == (Mount(Path("/data"), "/data"), Mount(Path("/a:b"), "/a:b", writable=True))
    assert (got.variables, got.hosts, got.hosted_tools) == ({"A": "1"}, ("x.test",), True)
    assert (got.max_cost, got.unpriced_model, got.agent_auth, got.user_settings) == (0, False, False, False)


def test_naming_hosts_narrows_a_recording_and_opens_no_replay():
    options = Options(allow_host=["x.test"])
    assert permissions_for("record", options, {}, HERE).network == "granted"
    assert permissions_for("replay", options, {}, HERE).network == "none"


def test_only_a_recording_may_push():
    granted = [permissions_for(mode, Options(allow_push=["origin"]), grants, HERE) for mode, grants in RUNS]
    assert [each.push_remotes for each in granted] == [("origin",), (), (), (), ()]


def test_no_right_has_a_default_and_one_place_builds_them():
    assert all(field.default is field.default_factory is MISSING for field in fields(Permissions))
    package = Path(orca.__file__).parent
    builders = [
        str(path.relative_to(package))
        for path in package.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Call) and getattr(node.func, "id", None) == "Permissions"
    ]
    assert builders == ["permissions/__init__.py"]
