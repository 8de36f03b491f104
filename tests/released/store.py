"""A user's project and HOME as a release left them, unpacked from what record_store.py made."""

import json
import zipfile
from pathlib import Path

from tests.support.project import Project

STORES = sorted(Path(__file__).parent.glob("store-*.zip"))
FIRST_STORE = Path(__file__).with_name("store-0.1.0.zip")


def unpack(archive, folder):
    """Return the project, and what the release said of its contents."""
    project = Project.under(folder.resolve(), "calc")
    with zipfile.ZipFile(archive) as files:
        files.extractall(folder)
    for path in project.home.glob(".local/state/orca/runs/*.json"):  # a grant holds only for one folder
        entry = json.loads(path.read_text())
        path.write_text(json.dumps(entry | {"dir": str(project.dir / ".orca/runs" / path.stem)}))
    return project, json.loads((folder / "expected.json").read_text())


def remove_engine(project):
    """Point orca at a Docker socket that does not exist, so that it can start no container."""
    project.env["DOCKER_HOST"] = f"unix://{project.home}/no.sock"
