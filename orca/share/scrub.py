"""`orca scrub`: remove text from a stored run, by writing a clean copy and swapping it in."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from orca.base.errors import UsageError
from orca.permissions import grants, kept_values
from orca.redact.placeholder import kind_of
from orca.redact.redactor import POLICY_VERSION
from orca.share.contents import side_files
from orca.share.eraser import Eraser
from orca.share.gc import free_shared
from orca.share.other_copies import conversations_holding, relatives_holding, sharing_with
from orca.share.rewriter import RunRewriter
from orca.share.scrub_events import ScrubbedLine, scrub_log
from orca.share.scrub_files import Action, SnapshotScrub
from orca.share.scrub_kept import KeptScrub
from orca.share.staging import drop_grants, empty_area, refuse_live, staging, swap
from orca.trace import files, layout
from orca.trace.jsonio import Json
from orca.trace.payloads import blob_name
from orca.trace.reader import Trace
from orca.trace.store import Store
from orca.trace.writer import write_document
from orca.workspace.cache import purge_cache
from orca.workspace.ignored.start_state import FOLDER as CONDITIONS
from orca.workspace.ignored.start_state import SCRUBBED
from orca.workspace.scratch import remove_tree

_GIT_STATE = "it is saved git state, which --drop-fs or --rewrite-fs deletes"


@dataclass
class ScrubResult:
    """What a scrub did, or would do."""

    removed: Counter[str] = field(default_factory=Counter)
    """How often each placeholder was put in. Nothing in `reverted` is counted."""
    reverted: dict[str, str] = field(default_factory=dict)
    """The places that may hold the text still, each with the reason."""
    objects_found: int = 0
    objects_left: int = 0
    relatives: list[str] = field(default_factory=list)
    sharers: list[str] = field(default_factory=list)
    """Unrelated runs that have the same files, so that the shared store must go on holding the text."""
    conversations: list[Path] = field(default_factory=list)


def scrub(store: Store, run: str, literals: Sequence[str], action: Action, *, dry_run: bool) -> ScrubResult:
    """Remove `literals`, and whatever the detectors find, from a run."""
    if not all(literal.strip() for literal in literals):
        raise UsageError("--match is empty", "give the text to remove, or leave --match out")
    run_dir = store.resolve(run)
    with files.failing_as(f"scrub {run_dir.name}", "the run is as it was"), staging(store) as area:
        refuse_live(run_dir)
        granted = grants.lookup(run_dir)
        folder = area / run_dir.name
        folder.mkdir(0o700)
        trace = Trace(run_dir)
        eraser = Eraser(literals, workdir=trace.manifest.cwd)
        rebuild = _Rebuild(trace, eraser, folder)
        texts = rebuild.run(action)
        kept = KeptScrub(texts)
        found, left = kept.carry_over(run_dir, folder, eraser, action, own=granted is not None)
        rebuild.outcome.objects_found += len(found)
        rebuild.outcome.objects_left += len(left)
        if (rebuild.outcome.removed or rebuild.outcome.objects_found) and granted is not None:
            files.replace(files.make_inside(folder, SCRUBBED), b"")
        if not dry_run:
            Trace(folder)  # what cannot be opened must not replace the run
            swap(run_dir, folder, area)
            _regrant(run_dir, granted, texts)
            if granted is not None:
                kept_values.remove(run_dir.name, [*literals, *texts])
            if action != "keep":
                purge_cache(store.project)
            empty_area(area)  # The old copy of the run has links to shared packs.
            free_shared(store)
    rebuild.outcome.relatives = relatives_holding(store, run_dir.name, texts, kept)
    sharers = sharing_with(store, rebuild.objects, kept if found else None)
    rebuild.outcome.sharers = [
        each for each in sharers if each not in (run_dir.name, *rebuild.outcome.relatives)
    ]
    rebuild.outcome.conversations = conversations_holding(store.project, texts)
    return rebuild.outcome


def _regrant(run_dir: Path, granted: grants.Grants | None, texts: list[str]) -> None:
    """Save the user's grants again for the rewritten run. A run that had none gets none."""
    if granted is None:
        drop_grants(run_dir)
    else:
        grants.remember(run_dir, Eraser(texts, detectors=False).fields(granted))


class _Rebuild:
    def __init__(self, trace: Trace, eraser: Eraser, folder: Path) -> None:
        self.outcome = ScrubResult()
        self.objects: list[str] = []
        """The snapshot objects that held the text."""
        self._trace = trace
        self._eraser = eraser
        self._folder = folder

    def run(self, action: Action) -> list[str]:
        """Write the scrubbed run. Returns all the text that was looked for."""
        # The first reading only finds things, so that a secret met late is erased from the start.
        met = self._eraser.count(*self._manifest())
        for line in scrub_log(self._trace, self._eraser):
            met.update(line.removed)
        self._eraser.learn_found()

        snapshots = SnapshotScrub(self._trace, self._eraser, action, self._folder)
        self.objects = snapshots.before
        self.outcome.objects_found, self.outcome.objects_left = len(snapshots.before), len(snapshots.after)
        with RunRewriter(self._trace, self._folder, plain=not self._trace.is_ours) as draft:
            self._write_log(draft, snapshots, list(snapshots.notes(met)))
            self._write_side_files(action)
            old, manifest = self._manifest()
            self._account(layout.MANIFEST, old, manifest)
            draft.finish(manifest | self._write_redactions())
        return [*self._eraser.found.values(), *snapshots.secrets]

    def _write_log(self, draft: RunRewriter, snapshots: SnapshotScrub, notes: list[dict[str, Json]]) -> None:
        last = self._trace.events[-1].seq if self._trace.events else None
        for line in scrub_log(self._trace, self._eraser):
            self.outcome.removed.update(line.removed)
            if line.problem:
                place = f"event {line.event.seq}" if line.event else f"{layout.EVENTS} line {line.number}"
                self.outcome.reverted[place] = line.problem
            if line.event is None:
                draft.add_line(line.line)
                continue
            if "attrs" in line.envelope:
                line.envelope["attrs"] = snapshots.follow(line.event, line.envelope["attrs"])
            if line.unreadable and (name := blob_name(line.event.payload)):
                with suppress(OSError):  # it is missing, or another event has kept it already
                    files.copy_inside(self._trace.dir, name, self._folder)
            for envelope, payload in _with_notes(line, notes if line.event.seq == last else []):
                draft.add(envelope, payload)

    def _manifest(self) -> tuple[Json, Json]:
        old, redactor = self._trace.manifest.model_dump(exclude_unset=True), self._eraser.redactor
        new = old | {
            "argv": redactor.argv(old["argv"]),
            "cwd": os.fsdecode(redactor.binary(os.fsencode(old["cwd"]))),
        }
        new |= {key: self._eraser.fields(old[key]) for key in ("env_allowlisted", "git") if old.get(key)}
        return old, new | {key: redactor.text(old[key]) for key in ("fork_model",) if old.get(key)}

    def _write_side_files(self, action: Action) -> None:
        for name in side_files(self._trace):
            old = files.read_inside(self._trace.dir, name, layout.MAX_PAYLOAD)
            new = self._eraser.lines(old) if name.endswith(".jsonl") else self._eraser.redactor.binary(old)
            if _is_git_state(name) and (new != old or self._eraser.misses(old) or self._eraser.misses(name)):
                new, self.outcome.reverted[name] = old, _GIT_STATE
            elif self._eraser.misses(name):
                self.outcome.reverted[name] = "the text is part of its name"
            else:
                self._account(name, old, new)
            files.replace(files.make_inside(self._folder, name), new)
        if action != "keep" and _GIT_STATE in self.outcome.reverted.values():
            remove_tree(self._folder / CONDITIONS)
            kept = self.outcome.reverted.items()
            self.outcome.reverted = {name: why for name, why in kept if not name.startswith(f"{CONDITIONS}/")}

    def _write_redactions(self) -> dict[str, Json]:
        """Add to `redactions.json`. Returns the manifest's summary of it, if that has changed."""
        records = [self._eraser.fields(record, frozenset({"rule"})) for record in self._trace.redactions()]
        summary = self._trace.manifest.redaction
        fired = Counter(summary.rules_fired if summary else {})
        for placeholder, count in self.outcome.removed.items():
            rule = kind_of(placeholder)
            records.append({"rule": rule, "identifier": "scrub", "placeholder": placeholder, "count": count})
            fired[rule] += 1
        policy = summary.policy_version if summary else POLICY_VERSION
        document = {"policy_version": policy, "records": records}
        self._account(layout.REDACTIONS, document, document)
        write_document(self._folder / layout.REDACTIONS, document)
        changed = {"redaction": {"policy_version": policy, "rules_fired": dict(fired)}}
        return changed if self.outcome.removed else {}

    def _account(self, name: str, old: Json, new: Json) -> None:
        if self._eraser.misses(new):
            self.outcome.reverted[name] = "the text is part of its own structure"
        else:
            self.outcome.removed.update(self._eraser.count(old, new))


def _is_git_state(name: str) -> bool:
    """Whether a side file is an index, a ref or the like, which a placeholder would corrupt."""
    return name.startswith(f"{CONDITIONS}/") and not name.endswith("/config")


def _with_notes(line: ScrubbedLine, notes: list[dict[str, Json]]) -> Iterator[tuple[dict[str, Json], Json]]:
    """Yield an event and then the notes. `run.end` stays last, so only its `seq` can change."""
    envelope, ends = line.envelope, line.envelope["type"] == "run.end"
    if not ends:
        yield envelope, line.payload
    when = {key: envelope[key] for key in ("ts", "mono_us", "turn")}
    for seq, attrs in enumerate(notes, envelope["seq"] + (not ends)):
        yield {"seq": seq, **when, "type": "note", "actor": "orca", "attrs": attrs}, None
    if ends:
        yield envelope | {"seq": envelope["seq"] + len(notes)}, line.payload
