"""Find where a recorded agent was given its task, so that a fork can give it another."""

from orca.base.errors import OrcaError
from orca.capture.input.entries import read_entries
from orca.replay.stored_run import StoredRun, recorded_request
from orca.trace.notes import PipedInput
from orca.wire.model import Text


def replace_task(run: StoredRun, task: str) -> tuple[tuple[str, ...], tuple[str, str] | None]:
    """The command line for the new task, and the (old, new) text if the task was typed or piped instead.

    The old task is the argument or input that the first request quotes as the user's words.
    """
    argv, said = run.argv, first_words(run)
    recorded = run.trace.manifest.argv  # redacted, as the request is
    for start in range(1, len(argv)):
        if " ".join(recorded[start:]).strip() == said:
            return (*argv[:start], as_argument(task)), None
    quoted = []
    for index, word in enumerate(recorded[1:], 1):
        flag, _, value = word.partition("=") if word.startswith("--") else ("", "", word)
        if value.strip() and (value.strip() in said.splitlines() or (" " in value and value.strip() in said)):
            quoted.append((len(value), index, f"{flag}={task}" if flag else as_argument(task)))
    if quoted:
        _, index, word = max(quoted)
        return (*argv[:index], word, *argv[index + 1 :]), None
    typed = [entry.typed_text for entry in read_entries(run.trace) if entry.kind == "prompt"]
    piped = [str(run.trace.payload(note) or "") for note in run.trace.of(PipedInput)]
    for text in filter(None, map(str.strip, (*typed, *piped))):
        if all(line.strip() in said for line in text.splitlines()):
            return argv, (text, task)
    message = f"--prompt cannot replace the task of {run.trace.run_id}: it is in no argument and no input"
    raise OrcaError(message, "fork from a later checkpoint, or replace the task's file with --with")


def as_argument(task: str) -> str:
    """A task that begins with a dash, as a Markdown list does, must not be taken for an option."""
    return f" {task}" if task.startswith("-") else task


def first_words(run: StoredRun) -> str:
    """The user's own text in the first request, after the model's last turn if it resumes a conversation."""
    first = next(exchange for exchange in run.trace.exchanges() if not exchange.request.side)
    texts: list[str] = []
    for message in recorded_request(run.trace, first).messages:
        if message.role == "assistant":
            texts.clear()
        elif message.role == "user":
            texts += [run.adapter.rules.separate(b.text)[0] for b in message.blocks if isinstance(b, Text)]
    return "\n".join(texts).strip()
