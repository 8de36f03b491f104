"""Keep the redacted values that the model wrote without having been shown them.

A sample key or a test database's password looks like a secret, so the trace holds a placeholder for it. A
replay learns any other value again from the tool that printed it, but nothing shows it these.
"""

from orca.permissions import kept_values
from orca.redact.detect import GUESSED
from orca.redact.placeholder import kind_of, placeholders
from orca.redact.redactor import Redactor
from orca.trace.jsonio import strings
from orca.wire.model import Reply, Text, Thinking, ToolCall


class MadeUpValues:
    """Saves such values for the run's owner. One that orca knows to be a secret is never among them."""

    def __init__(self, run_id: str, redactor: Redactor) -> None:
        self._run_id, self._redactor = run_id, redactor
        self._typed = set(redactor.values)
        """What was redacted in the command line, which no tool will show to a replay either."""
        self._shown: set[str] = set()
        self._kept: dict[str, str] = {}

    def after_request(self) -> None:
        """Note that the model may have seen all that was redacted so far."""
        self._shown = self._redactor.values.keys() - self._typed

    def after_reply(self, reply: Reply) -> None:
        """Save the new values of a reply at once, so that a killed run has them too."""
        values = self._redactor.values
        if len(values) == len(self._shown):
            return
        written = [block.input for block in reply.blocks if isinstance(block, ToolCall)]
        written += [block.text for block in reply.blocks if isinstance(block, Text | Thinking)]
        names = {name for text in strings(self._redactor.json(written)) for name in placeholders(text)}
        new = (names & values.keys()) - self._shown - self._kept.keys()
        if guessed := {name: values[name] for name in new if kind_of(name) in GUESSED}:
            self._kept |= guessed
            kept_values.save(self._run_id, self._kept)
