"""File diffs for the viewer. Snapshots hold secrets, so both sides are redacted before they are compared."""

from bisect import bisect_right
from functools import cached_property

import pygit2

from orca.base.errors import OrcaError
from orca.base.text import printable
from orca.base.words import count, size
from orca.redact.placeholder import PLACEHOLDER
from orca.redact.redactor import Redactor
from orca.report.files import FileChange, Snapshots
from orca.report.viewer.parts import Part, PartBudget
from orca.trace.events import FsChange, FsSnapshot
from orca.trace.layout import MIB
from orca.trace.reader import Trace, tree_of

MAX_FILE = MIB
MAX_DIFFS = 3000


class FileDiff(FileChange):
    """One file, from one of a run's snapshots to its last."""

    diff: Part


class Diffs:
    def __init__(self, trace: Trace, budget: PartBudget) -> None:
        self._trace = trace
        self._budget = budget
        self._shadow = Snapshots(trace).shadow
        self._trees: list[str | None] = []
        self._taken: list[int] = []
        self._between: dict[int, list[str | None]] = {}
        for event in trace.of(FsSnapshot, FsChange):
            if isinstance(event, FsSnapshot):
                self._trees.append(tree_of(event))
                self._taken.append(event.seq)
            else:
                self._between[event.seq] = self._trees[-2:]
        self._wanted = 0

    def since(self, seq: int = 0) -> list[FileDiff] | None:
        """What the run changed after the event `seq`, or None if its snapshots cannot say."""
        trees = self._trees[max(bisect_right(self._taken, seq) - 1, 0) :]
        if not trees or not (first := trees[0]) or not (last := trees[-1]):
            return None
        try:
            changes = self._shadow.diff(first, last)
        except OrcaError:
            return None
        return [
            FileDiff(
                path=printable(self._redact(change.path)),
                status=change.status,
                insertions=change.insertions,
                deletions=change.deletions,
                diff=self._diff(first, last, change.old_path or change.path, change.path),
            )
            for change in changes
        ]

    def of(self, change: FsChange) -> Part:
        before, after = [None, None, *self._between[change.seq]][-2:]
        if not (before and after and self._shadow.has(before) and self._shadow.has(after)):
            return self._budget.part("notice", "No diff: the run does not hold these snapshots.")
        return self._diff(before, after, change.old_path or change.path, change.path)

    def limits(self) -> list[str]:
        """Say how many diffs were left out, if any."""
        left = self._wanted - MAX_DIFFS
        said = (
            f"the page leaves out {count(left, 'diff')} of {self._trace.run_id}, past its first {MAX_DIFFS:,}"
        )
        return [said] * (left > 0)

    def _diff(self, before: str, after: str, old_path: str, path: str) -> Part:
        self._wanted += 1
        try:
            if self._wanted > MAX_DIFFS:
                raise OrcaError(f"a page holds {MAX_DIFFS:,} diffs; `orca diff` prints them all")
            old, new = self._text(before, old_path), self._text(after, path)
        except OrcaError as error:
            return self._budget.part("notice", f"No diff: {error.message}.")
        except UnicodeEncodeError:
            return self._budget.part("notice", "No diff: no file can have this name.")
        if old.replace("\r\n", "\n") == new.replace("\r\n", "\n"):
            what = "Only its line ends changed." if old != new else "No line changed."
            return self._budget.part("notice", what)
        sides = old.encode(), new.encode()  # the patch reads from these, so they must outlive it
        patch = pygit2.Patch.create_from(*sides, flag=pygit2.enums.DiffOption.FORCE_TEXT).data
        return self._budget.part("diff", "".join(patch.decode(errors="replace").partition("\n@@ ")[1:])[1:])

    def _text(self, tree: str, path: str) -> str:
        data = self._shadow.read(tree, path) or b""
        if len(data) > MAX_FILE:
            raise OrcaError(f"the file is larger than {size(MAX_FILE)}; `orca diff` has it")
        if b"\0" in data:
            raise OrcaError(f"a binary file of {size(len(data))}")
        return self._redact(data.decode(errors="replace"))

    def _redact(self, text: str) -> str:
        """Redact a file's text, with the same placeholders that the trace uses for the same values."""
        values = self._redactor.values
        return PLACEHOLDER.sub(
            lambda found: self._placeholders.get(values.get(found[0], ""), found[0]),
            self._redactor.text(text),
        )

    @cached_property
    def _placeholders(self) -> dict[str, str]:
        noted = self._trace.noted_secrets(self._shadow.blob)
        return {value.decode(errors="replace"): name for name, value in noted.items()}

    @cached_property
    def _redactor(self) -> Redactor:
        return Redactor(self._placeholders)
