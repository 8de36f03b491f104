"""A project with the talker in it, and a model that answers at once."""

import json
import subprocess
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.pairs import project_in
from tests.support.origin import ScriptedOrigin, say
from tests.support.project import Project

CORPUS = 8_000_000


@contextmanager
def talking_project(folder: Path, events: int) -> Iterator[tuple[Project, ScriptedOrigin]]:
    """Each reply is a stream of about so many events."""
    project, library = project_in(folder), Path(sysconfig.get_path("stdlib"))
    sources = (
        path for path in sorted(library.rglob("*.py")) if not {"test", "site-packages"} & set(path.parts)
    )
    corpus = "".join(path.read_text("ascii", "ignore") for path in sources)[:CORPUS]
    project.write({"talker.py": Path(__file__).with_name("talker.py").read_text()})
    (folder / "corpus.txt").write_text(corpus)  # outside the project, whose files are not what is measured

    def answer(ask):
        return say(corpus[ask.size : ask.size + 16 * (events - 5)], delta=16)

    with ScriptedOrigin(answer, keep=False) as origin:
        project.use(origin)
        yield project, origin


def talk_to(project: Project, url: str, kind: str, turns: int) -> list[list[float]]:
    """Run the talker outside orca. Returns each exchange's bytes and milliseconds."""
    env = project.env | {"ANTHROPIC_BASE_URL": url}
    return json.loads(subprocess.check_output(_talker(kind, turns), cwd=project.dir, env=env))


def recording(kind: str, turns: int) -> list[str]:
    """The arguments with which orca records the talker."""
    return ["record", "--mount", "../corpus.txt", "--", *_talker(kind, turns)]


def _talker(kind: str, turns: int) -> list[str]:
    return ["python3", "talker.py", kind, str(turns)]
