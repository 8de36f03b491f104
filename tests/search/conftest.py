import shutil

import pytest

from orca import Orca
from tests.report.story import Story


class Work:
    """A project in which runs and its user take turns."""

    def __init__(self, project):
        self.project, self.orca = project, Orca(project.dir)

    def start(self, files, *, git=True):
        self.project.write(files)
        if git:
            self.project.env["GIT_COMMITTER_DATE"] = "2020-01-01T00:00:00Z"
            self.project.commit()
            del self.project.env["GIT_COMMITTER_DATE"]

    def story(self, **options):
        """A run that starts from the project's files."""
        files = {path: data.decode() for path, data in self.project.contents().items() if self._is_own(path)}
        return Story(self.project.dir, files, beside=self.project.home, **options)

    def run(self, *steps, **options):
        """Record a turn for each step, and leave the run's files in the project."""
        story = self.story(**options)
        for number, step in enumerate(steps, 1):
            story.turn(step, say=f"Step {number}.")
        return self.finish(story)

    def finish(self, story):
        for path in filter(self._is_own, self.project.contents()):
            (self.project.dir / path).unlink()
        shutil.copytree(story.work, self.project.dir, dirs_exist_ok=True)
        return story.end()

    def commit(self, files=()):
        self.project.write(dict(files))
        self.project.git("add", "-A")
        self.project.git("commit", "-qm", "Move on")

    def authors(self, path):
        """The run that wrote each line of a file, by the line's number."""
        numbers = range(1, len((self.project.dir / path).read_bytes().splitlines()) + 1)
        return {number: run for number in numbers if (run := self.orca.why(path, number)["runId"])}

    @staticmethod
    def _is_own(path):
        return not path.startswith(".git/")


@pytest.fixture
def work(project):
    return Work(project)
