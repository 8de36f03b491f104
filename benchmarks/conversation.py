"""A project with the talker in it, and a scripted model."""

import json
import subprocess
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from benchmarks.pairs import project_in
from tests.support.origin import ScriptedOrigin, say
from tests.support.project import Project

CORPUS = 8_000_000


@dataclass
class Talk:
    """`pause` is the seconds that the model takes to begin, and that the agent takes between calls."""

    project: Project
    kind: str
    turns: int
    pause: float

    @property
    def recording(self) -> list[str]:
        """The arguments with which orca records it."""
        return ["record", "--mount", "../corpus.txt", "--", *self._command]

    def to(self, url: str) -> list[list[float]]:
        """Run it outside orca. Returns what the talker measured."""
        env = self.project.env | {"ANTHROPIC_BASE_URL": url}
        return json.loads(subprocess.check_output(self._command, cwd=self.project.dir, env=env))

    @property
    def _command(self) -> list[str]:
        return ["python3", "talker.py", self.kind, str(self.turns), str(self.pause)]


@contextmanager
def talking(
    folder: Path, kind: str, *, turns: int, events: int, pause: float = 0
) -> Iterator[tuple[Talk, str]]:
    """Yields the talk, and the URL of a model whose replies are streams of so many events."""
    project, library = project_in(folder), Path(sysconfig.get_path("stdlib"))
    sources = (
        path for path in sorted(library.rglob("*.py")) if not {"test", "site-packages"} & set(path.parts)
    )
    corpus = "".join(path.read_text("ascii", "ignore") for path in sources)[:CORPUS]
    project.write({"talker.py": Path(__file__).with_name("talker.py").read_text()})
    (folder / "corpus.txt").write_text(corpus)  # outside the project, whose files are not what is measured

    def answer(ask):
        return say(corpus[ask.size : ask.size + 16 * (events - 5)], delta=16, delay=pause)

    with ScriptedOrigin(answer, keep=False) as origin:
        project.use(origin)
        yield Talk(project, kind, turns, pause), origin.url
