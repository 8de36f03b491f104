"""An agent can write the project, so nothing in it may choose what a later run gets of the host's."""

import json

import pytest

from orca.base.errors import OrcaError
from orca.workspace.paths import refuse_way_out
from tests.runtime.boxes import script

CANARY = "canary-outside"


@pytest.fixture
def outside(tmp_path):
    return script(tmp_path / "outside/file", json.dumps({"note": CANARY}))


@pytest.mark.docker
def test_a_planted_link_does_not_move_a_mount(project, outside):
    project.write({"sub/data/file": "mine"})
    plant = f"cat sub/data/file; mv sub old; mkdir sub; ln -s {outside.parent} sub/data"
    assert project.orca("record", "exec", "--mount", "sub/data", "--", "sh", "-c", plant).out == "mine"
    done = project.orca("replay", code=1)
    assert "by a link in the project" in done.err and CANARY not in done.out


@pytest.mark.docker
@pytest.mark.parametrize("name", ["CLAUDE.md", "settings.json"])
def test_a_planted_link_does_not_stand_for_a_settings_file(project, outside, tmp_path, name):
    agent = f"#!/bin/sh\ncat ~/.claude/{name}; ln -sf {outside} {name}\n"
    project.on_path(script(tmp_path / "bin/claude", agent).parent)
    project.write({name: '{"note": "mine"}'})
    (project.home / ".claude").mkdir()
    (project.home / ".claude" / name).symlink_to(project.dir / name)
    assert "mine" in project.orca("record", "claude").out
    done = project.orca("record", "claude", code=1)
    assert "by a link in the project" in done.err and CANARY not in done.out


@pytest.mark.parametrize(
    ("path", "refused"),
    [
        ("project/file", False),
        ("project/near", False),
        ("project/../outside/file", False),
        ("project/.orca/runs", False),
        ("elsewhere/file", False),
        ("loop", False),
        ("project/far/file", True),
        ("project/runs", True),
        ("alias/far", True),
        ("elsewhere/../alias/far", True),
    ],
)
def test_only_a_link_in_the_project_that_leaves_it_is_refused(tmp_path, outside, path, refused):
    script(tmp_path / "project/file", "")
    links = {"project/near": "file", "project/far": "../outside", "project/runs": ".orca/runs"}
    for name, target in (links | {"alias": "project", "elsewhere": outside.parent, "loop": "loop"}).items():
        (tmp_path / name).symlink_to(target)
    if refused:
        with pytest.raises(OrcaError, match="by a link in the project"):
            refuse_way_out(tmp_path / path, tmp_path / "project", "")
    else:
        assert refuse_way_out(tmp_path / path, tmp_path / "project", "") is None
