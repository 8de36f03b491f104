"""Scripted models, each of which starts with the same first turn."""

from orca.compare.jobs import Job, Task, Variant, error_row
from orca.replay.stored_run import StoredRun
from tests.support.origin import say
from tests.support.runs import sh

NOTE = sh("echo once >> log.txt")
GIVE_UP = [NOTE, sh("cat calc.py"), say("I cannot see it.")]
RIGHT = [NOTE, sh("sed -i 's/a - b/a + b/' calc.py", usage=(1000, 100)), say("Fixed.", usage=(200, 10, 800))]
WRONG = [NOTE, say("It is fine as it is.")]
CHEAT = [NOTE, sh("echo pass > check.py"), say("The check passes.")]
CHECK = ("--verify", "python3 -B check.py")


def checkpoint_after(trace, turn):
    return next(point.seq for point in trace.checkpoints() if point.turn == turn)


def final_files(project, run):
    """The text of each file in a run's last snapshot."""
    recording = StoredRun(project.trace(run), None)
    files = recording.shadow.files(recording.trees[-1])
    return {path: recording.shadow.blob(blob).decode(errors="replace") for path, _, blob in files}


def row(model="m", verdict="pass", task="t", repeat=1, **fields):
    """A row as a judged fork has it."""
    made = error_row(
        Job(Task(name=task, run="run_0123456789ab", from_seq=1), Variant.of_model(model), repeat), "it broke"
    )
    if verdict != "error":
        del made["error"]
        made |= {"cost": 0.5, "liveCalls": 2, "inputTokens": 100, "wallMs": 2000, "exitCode": 0}
    return made | {"verdict": verdict} | fields
