"""Typed input as a trace holds it: entries made of steps, each with the agent's state when it was typed."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace

from pydantic import TypeAdapter, ValidationError

from orca.base.errors import OrcaError
from orca.capture.input.keystrokes import BACKSPACE, CTRL_C, CTRL_D, ENTER, LEFT, RIGHT, Key, Kind, name_of
from orca.record.recorder import Recorder
from orca.redact.placeholder import PLACEHOLDER, placeholders
from orca.redact.redactor import Redactor
from orca.trace.notes import TypedInput
from orca.trace.reader import Trace

_LONGEST_ANSWER = len("always")
_SHOWN = 2000


@dataclass(frozen=True)
class Cue:
    """The agent's state when the user began a step. A replay waits for it before typing the step."""

    replies: int
    """How many replies the model had given."""
    asking: bool
    """Whether the agent was waiting for a reply."""
    calling: bool
    """Whether the last reply asked for tools."""
    size: tuple[int, int]
    shown: list[int] = field(default_factory=list)
    """The hashes of the lines that had come on the screen since the step before."""
    gone: list[int] = field(default_factory=list)
    pause_ms: int = 0
    """The longest that the agent took to show something new, since that step or the last reply."""
    waited_ms: int = 0
    """How long the user took, since the same moment."""


@dataclass(frozen=True)
class InputStep:
    """A run of text, a paste, or one key."""

    kind: Kind
    keys: str
    cue: Cue


@dataclass(frozen=True)
class InputEntry:
    """The steps up to Enter, or a key that acts alone. `kind` is prompt, answer, keys or hidden."""

    kind: str
    steps: list[InputStep]

    @property
    def text(self) -> str:
        """The entry as people read it, with names for the keys."""
        if self.kind == "hidden":
            return "<hidden>"
        words = (name_of(step.keys) if step.kind == "key" else step.keys for step in self.steps)
        text = "".join(words)
        return text.removesuffix(name_of(ENTER)) if self.kind == "prompt" else text

    @property
    def typed_text(self) -> str:
        """All that was typed or pasted, without the other keys."""
        return "".join(step.keys for step in self.steps if step.kind != "key")

    def saying(self, text: str) -> "InputEntry":
        """This prompt with other words. Several lines are pasted, since Enter would send the first."""
        first, enter = self.steps[0], self.steps[-1]
        words = InputStep("paste" if "\n" in text else "text", text, first.cue)
        cue = replace(first.cue, shown=[], gone=[], pause_ms=0, waited_ms=1000)
        return InputEntry(
            self.kind, [words, InputStep("key", enter.keys if enter.kind == "key" else ENTER, cue)]
        )


class DraftEntry:
    """An entry that is being typed. Corrections are applied, so that a secret is in one piece."""

    def __init__(self) -> None:
        self.steps: list[InputStep] = []
        self.hidden = False
        self._behind = 0  # how far the cursor is from the end of the last step's text

    @property
    def text(self) -> str:
        """All that was typed or pasted."""
        return "".join(step.keys for step in self.steps if step.kind != "key")

    @property
    def last_text(self) -> str:
        """The text of the last step, which the next key would add to."""
        return self.steps[-1].keys if self.steps and self.steps[-1].kind == "text" else ""

    def add(self, key: Key, cue: Callable[[], Cue], *, apart: bool = False) -> None:
        """Add a key. It starts a new step if `apart` is set, or if it does not edit the last text."""
        if not apart and self.last_text and self._edit(key):
            return
        if self._behind:
            still = replace(self.steps[-1].cue, shown=[], gone=[], pause_ms=0, waited_ms=0)
            self.steps += [InputStep("key", LEFT, still)] * self._behind
        self._behind = 0
        self.steps.append(InputStep(key.kind, key.data, cue()))

    def finish(self, redactor: Redactor) -> InputEntry:
        """The finished entry, redacted."""
        steps, text = [step for step in self.steps if step.keys], self.text
        if self.hidden and text:
            redactor.know(text, "hidden")  # in case the agent passes it on
            placeholder = redactor.text(text)
            first = replace(
                steps[0], kind="text", keys=placeholder if PLACEHOLDER.fullmatch(placeholder) else ""
            )
            return InputEntry("hidden", [first, *(step for step in steps[-1:] if step.kind == "key")])
        whole, pieces = redactor.text(text), [step for step in steps if step.kind != "key"]
        secrets = [redactor.values.get(name, name) for name in placeholders(whole)]
        if any(all(secret not in piece.keys for piece in pieces) for secret in secrets):
            steps = [replace(pieces[0], keys=whole), *(step for step in steps[-1:] if step.kind == "key")]
        steps = [
            step if step.kind == "key" else replace(step, keys=redactor.text(step.keys)) for step in steps
        ]
        return InputEntry(_kind(steps, text), steps)

    def _edit(self, key: Key) -> bool:
        text = self.last_text
        at = len(text) - self._behind
        if key.kind == "text":
            text = text[:at] + key.data + text[at:]
        elif key.data == BACKSPACE and at:
            text = text[: at - 1] + text[at:]
        elif key.data == LEFT and at:
            self._behind += 1
        elif key.data == RIGHT and self._behind:
            self._behind -= 1
        else:
            return False
        self.steps[-1] = replace(self.steps[-1], keys=text)
        return True


def write_entry(recorder: Recorder, entry: InputEntry) -> None:
    """Append an entry to the trace."""
    note = TypedInput(kind=entry.kind, line=entry.text[:_SHOWN])
    recorder.write(note, payload=[asdict(step) for step in entry.steps])


def read_entries(trace: Trace) -> list[InputEntry]:
    """All that was typed in a run."""
    entries, steps = [], TypeAdapter(list[InputStep])
    for note in trace.of(TypedInput):
        try:
            entries.append(InputEntry(note.kind, steps.validate_python(trace.payload(note))))
        except ValidationError:
            message = f"the typed input at seq {note.seq} of {trace.run_id} is damaged"
            raise OrcaError(message, "get a fresh copy of the run") from None
    return [entry for entry in entries if entry.steps]


def _kind(steps: list[InputStep], text: str) -> str:
    if any(step.keys in (CTRL_C, CTRL_D) for step in steps):
        return "keys"
    cue = steps[-1].cue if steps else None
    if cue and cue.calling and not cue.asking and len(text) <= _LONGEST_ANSWER and not text.startswith("/"):
        return "answer"
    return "prompt" if text else "keys"
