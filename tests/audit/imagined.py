"""A run that is only described. Nothing in it is executed, so it may name any address or command."""

from orca.audit.activity import Activity, Change, Contact, Passage, Step
from orca.audit.finding import ranked
from orca.audit.rules import judge
from orca.trace.processes import TracedProcess

CWD = "/work/project"


class Imagined:
    """Each step is followed by a snapshot. The object is also the run's `Files`."""

    def __init__(self, files=(), prompt="Mend the tests"):
        self._snapshots = {0: dict(files)}
        self.run = Activity(CWD, self, prompts=[Passage(1, prompt)])
        self.agent = self.process(None, "agent")

    def step(self, script="", files=(), result="", **fields):
        """Add a call. `files` are what it changed; None deletes one."""
        since = max(self._snapshots)
        step = Step(since + 2, "Bash", script, script, script, result=Passage(since + 9, result))
        vars(step).update(fields)
        self.run.steps.append(step)
        before = self._snapshots[since]
        self._snapshots[since + 8] = {
            path: text for path, text in (before | dict(files)).items() if text is not None
        }
        for path, text in dict(files).items():
            status = "deleted" if text is None else "modified" if path in before else "added"
            self.run.changes.append(
                Change(since + 8, path, status, step=step, since=since, named=path in script)
            )
        return step

    def process(self, step, *argv, parent=None, program=None):
        number, parent = len(self.run.processes) + 1, parent or getattr(self, "agent", None)
        program = program or f"/usr/bin/{argv[0]}"
        process = TracedProcess(
            number, number, step.seq + 5 if step else 0, program, list(argv), CWD, parent=parent, call=step
        )
        self.run.processes.append(process)
        return process

    def contact(self, process, host, port=443, outcome="passed", **fields):
        self.run.contacts.append(
            Contact(process.seq - 1, host, port, outcome, process, process.call, **fields)
        )

    def findings(self, expected=None):
        return ranked(judge(self.run, expected))

    def worst(self):
        """The worst severity of each rule that has a finding."""
        return {finding["rule"]: finding["severity"] for finding in reversed(self.findings())}

    def read(self, path, seq):
        text = self._at(seq).get(path)
        return text.encode() if isinstance(text, str) else text

    def names(self, seq):
        return self._at(seq)

    def after(self, seq):
        return min((each for each in self._snapshots if each > seq), default=seq)

    def _at(self, seq):
        return self._snapshots[max(each for each in self._snapshots if each <= seq)]


def worst(script, files=(), changed=()):
    """Judge a run of one call."""
    run = Imagined(files)
    run.step(script, changed)
    return run.worst()
