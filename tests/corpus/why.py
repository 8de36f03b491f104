"""Score `orca why` on the corpus: python -m tests.corpus.why [NAME...]

Each scenario is recorded, and also run by the bare agent, whose log is imported and then revived. Then a user
works on the files, in several stages. Who wrote each line is tracked here, without orca, and after each stage
`why` is asked about every line of the agent's, every new one of the user's, and some of the old ones.
"""

import difflib
import fnmatch
import random
import shutil
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from orca import Orca
from tests.corpus.scenarios import SCENARIOS
from tests.corpus.trial import record
from tests.support.bare import run_offline

GOAL = 0.95
OLD_LINES_ASKED = 10


@dataclass(eq=False)
class Line:
    text: str
    author: str  # agent, user, or old for a line from before the run


class User:
    """Works on the files that the agent changed, and remembers who wrote each line."""

    def __init__(self, project):
        self.project, self.chance = project, random.Random(project.dir.name)
        start = project.git("rev-list", "--max-parents=0", "HEAD").strip()
        project.git("add", "-AN")
        self.files = {}
        for entry in project.git(
            "diff", "--name-status", "--no-renames", "--diff-filter=AM", start
        ).splitlines():
            status, path = entry.split("\t")
            old = project.git("show", f"{start}:{path}").splitlines() if status == "M" else []
            lines = [Line(text, "agent") for text in (project.dir / path).read_text().splitlines()]
            new = [line.text for line in lines]
            for _, at, size in difflib.SequenceMatcher(None, old, new, False).get_matching_blocks():
                for line in lines[at : at + size]:
                    line.author = "old"
            self.files[path] = lines

    def stages(self):
        """Yields after each stage, with the files saved."""
        for stage in (
            self.adds_lines,
            self.copies_lines,
            self.reorganises,
            self.rewrites_lines,
            self.amends,
        ):
            stage()
            self.save()
            yield stage.__name__

    def adds_lines(self):
        """Before the agent's work is committed: a heading, and a line right beside one of the agent's."""
        for lines in self.files.values():
            lines.insert(lines.index(self.pick(lines)) + self.chance.randrange(2), self.remark())
            lines[:0] = [self.remark(), Line("", "user"), self.remark()]

    def copies_lines(self):
        """The user writes the agent's very lines again, in the same file and in a new one."""
        self.commit()
        copies = []
        for lines in self.files.values():
            lines += [self.remark(), Line(self.pick(lines).text, "user"), self.remark(), Line("}", "user")]
            copies += [Line(line.text, "user") for line in lines if line.author == "agent"]
        self.files["copies.txt"] = copies
        self.commit()

    def reorganises(self):
        """Files are renamed and indented, on a branch that is then merged."""
        self.project.git("switch", "-qc", "tidy")
        for path in list(self.files):
            (self.project.dir / path).unlink()
            self.files[f"moved/{path}"] = self.files.pop(path)
        self.commit()
        for line in (line for lines in self.files.values() for line in lines if line.text):
            line.text = f"  {line.text}"
        self.commit()
        self.project.git("switch", "-q", "-")
        self.project.git("commit", "-q", "--allow-empty", "-m", "Meanwhile")
        self.project.git("merge", "-q", "--no-ff", "-m", "Merge", "tidy")

    def rewrites_lines(self):
        """In each file, one of the agent's lines is changed, and one is deleted and typed again later."""
        retyped = []
        for lines in self.files.values():
            own = [line for line in lines if line.author == "agent" and line.text]
            if len(own) > 1:
                changed, deleted = self.chance.sample(own, 2)
                changed.text, changed.author = f"{changed.text} (checked)", "user"
                retyped.append((lines, lines.index(deleted), deleted.text))
                lines.remove(deleted)
        self.commit()
        for lines, at, text in retyped:
            lines.insert(at, Line(text, "user"))

    def amends(self):
        """The last commit is amended, and more is written on top."""
        self.commit()
        self.project.git("commit", "-q", "--amend", "--allow-empty", "-m", "Reworded")
        for lines in self.files.values():
            lines.insert(len(lines) // 2, self.remark())

    def remark(self):
        return Line(f"# remark {self.chance.random()}", "user")

    def pick(self, lines):
        return self.chance.choice([line for line in lines if line.author == "agent" and line.text] or lines)

    def save(self):
        self.project.write(
            {path: "".join(f"{x.text}\n" for x in lines) for path, lines in self.files.items()}
        )

    def commit(self):
        self.save()
        self.project.git("add", "-A")
        self.project.git("commit", "-q", "--allow-empty", "-m", "Move on")

    def questions(self):
        for path, lines in self.files.items():
            numbered = list(enumerate(lines, 1))
            old = [each for each in numbered if each[1].author == "old"]
            texts = {line.text.strip() for line in lines if line.author == "agent"}
            old.sort(
                key=lambda each: each[1].text.strip() not in texts
            )  # the twins of the agent's lines first
            for number, line in [each for each in numbered if each[1].author != "old"] + old[
                :OLD_LINES_ASKED
            ]:
                yield path, number, line


def score(project, runs):
    """Let a project move on from where its agent left it. `runs` are the right answers.

    Returns the counts, and a description of each wrong answer.
    """
    user, orca, counts, wrong = User(project), Orca(project.dir), Counter(), []
    for stage in user.stages():
        for path, number, line in user.questions():
            answer, is_agents = orca.why(path, number), line.author == "agent"
            is_right = answer["runId"] in runs if is_agents else answer["runId"] is None
            if is_agents and is_right and answer["evidence"] == "call":  # then the step must hold the line
                call = orca.show_event(answer["runId"], answer["seq"])["sections"]
                is_right = line.text.strip() in "".join(part["text"] for part in call).replace('\\"', '"')
            is_right &= not is_agents or answer.get("prompt", "").endswith("Mend them.")
            counts.update(
                {"added": 1, "found": is_right} if is_agents else {"others": 1, "blamed": not is_right}
            )
            if not is_right:
                wrong.append(
                    f"{stage}: {path}:{number} {line.text!r} ({line.author}): {answer.get('reason', answer)}"
                )
    return counts, wrong


def recorded(scenario, folder):
    project, run, _ = record(scenario, folder)
    return project, {run}


def imported(scenario, folder):
    project = scenario.set_up(folder)
    model = scenario.model(project.dir)
    run_offline(project, model, [scenario.command], own_tmp=True, check=model.check)
    return project, {run["runId"] for run in project.orca("import", "--all", "--json").json["runs"]}


def revived(scenario, folder):
    project, runs = imported(scenario, folder)
    return project, {*runs, project.orca("revive", "--json", code=None).json["runId"]}


def main(patterns):
    names = [name for name in SCENARIOS if any(fnmatch.fnmatch(name, each) for each in patterns or ["*"])]
    passed = bool(names)
    for kind in (recorded, revived, imported):
        total = Counter()
        for name in names:
            folder = Path(tempfile.mkdtemp(prefix="orca-corpus-")).resolve()
            try:
                counts, wrong = score(*kind(SCENARIOS[name], folder / name))
            finally:
                shutil.rmtree(folder)
            total.update(counts)
            print("\n    ".join([f"{kind.__name__} {name}: {dict(counts)}", *wrong]), flush=True)
        print(f"{kind.__name__}: right for {total['found']} of {total['added']} of the agent's lines")
        print(f"{kind.__name__}: named a run for {total['blamed']} of {total['others']} of the user's\n")
        # A log does not hold what a command such as `npm install` wrote.
        passed &= not total["blamed"] and (kind is imported or total["found"] >= GOAL * total["added"])
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
