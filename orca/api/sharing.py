"""Export, import, scrub and remove runs."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypedDict

from orca.api.base import Base
from orca.base.errors import OrcaError, UsageError
from orca.base.log import Log
from orca.base.words import count, with_reasons
from orca.trace.layout import RUN_ID

if TYPE_CHECKING:
    from orca.share.complete import Additions
    from orca.share.scrub import ScrubResult
    from orca.trace.models import AdapterInfo
    from orca.trace.reader import Trace

File = str | os.PathLike[str]
_MAX_VIOLATIONS = 1000


class ExportedRun(TypedDict):
    """What was written."""

    path: str
    bytes: int


class ExportedBundle(ExportedRun):
    """`digest` covers every file. `signer` is the key's fingerprint."""

    digest: str | None
    signer: str | None
    leftOut: dict[str, str]
    """What the run had and a complete bundle lacks, each with the reason."""


class ImportedRun(TypedDict):
    """`signer` is the key that signed the bundle. It is `verified` only if that key was asked for."""

    runId: str
    runDir: str
    new: bool
    command: list[str]
    agent: str
    agentVersion: str | None
    architecture: str | None
    imageBuild: str
    digest: str | None
    signer: str | None
    verified: bool


class Checked(TypedDict):
    """Each violation has a `rule`, a `where` and a `message`. With `more`, the list stops at its limit."""

    path: str
    valid: bool
    violations: list[dict[str, str]]
    more: bool


class Reverted(TypedDict):
    """A place that may hold the text still."""

    where: str
    reason: str


class Scrubbed(TypedDict):
    """`clean` says that the text is nowhere in the run or its relatives now, or would not be."""

    runId: str
    dryRun: bool
    removed: int
    byRule: dict[str, int]
    reverted: list[Reverted]
    fs: Literal["keep", "drop", "rewrite"]
    fsMatches: int
    fsRemaining: int
    relatives: list[str]
    clean: bool


class Collected(TypedDict):
    """What was removed, or would be. A `spared` run is old, but running or a survivor's ancestor."""

    dryRun: bool
    removed: list[str]
    spared: list[str]
    orphanBlobs: int
    worktrees: list[str]
    scratch: list[str]
    containers: list[str]
    bytes: int


class Sharing(Base):
    """`import`, `scrub`, `gc`, and the `bundle` and `v0` formats of `export`."""

    def disclosure(
        self,
        run: str = "last",
        format: str = "bundle",
        *,
        complete: bool = False,
        include: Sequence[str] = (),
    ) -> list[str]:
        """What an export would tell its reader, in lines. Only `bundle` and `v0` hold snapshots."""
        lines = self._disclosure(self._store.open(run), format)
        with self._additions(run, format, complete, include) as additions:
            return lines + (additions.lines if additions else [])

    def _disclosure(self, trace: "Trace", format: str) -> list[str]:
        from orca.report import atif, otlp
        from orca.share.disclosure import disclosure

        summary = {"otlp": otlp.DISCLOSED, "atif": atif.DISCLOSED}.get(format)
        return [summary] if summary else disclosure(trace, snapshots=format in ("bundle", "v0"))

    def _additions(
        self, run: str, format: str, complete: bool, include: Sequence[str]
    ) -> AbstractContextManager["Additions | None"]:
        if include and not complete:
            raise UsageError("--include adds to a complete bundle", "add --complete")
        if not complete:
            return nullcontext()
        if format != "bundle":
            raise UsageError("only a bundle can be complete", "add --format bundle, or drop --complete")
        from orca.replay.stored_run import StoredRun
        from orca.share.complete import additions_of

        return additions_of(StoredRun.open(self._store.resolve(run)), include)

    def _export_bundle(
        self, run: str, out: File, sign: File | None, additions: "Additions | None"
    ) -> ExportedBundle:
        """Write a zip file that `import_run` takes, signed with the Ed25519 key in the file `sign`."""
        from orca.share.exporting import export_bundle

        path = self.cwd / out
        seal = export_bundle(self._store.open(run), path, self._key_file(sign), additions)
        if lacking := additions.lacking if additions else {}:
            self._log(Log("warn", "export.left_out", f"the bundle lacks {with_reasons(lacking)}"))
        return ExportedBundle(
            path=str(path), bytes=path.stat().st_size, digest=seal.digest, signer=seal.signer, leftOut=lacking
        )

    def _export_v0(self, run: str, out: File) -> ExportedRun:
        """Write the run for other readers: as the new folder `out`, or as a zip file if it ends in .zip."""
        from orca.share.exporting import export_v0

        path = self.cwd / out
        return ExportedRun(path=str(path), bytes=export_v0(self._store.open(run), path))

    def import_run(self, file: File, signer: File | None = None) -> ImportedRun:
        """Add a bundle to the store, as a stranger's run. With `signer`, only one that this key signed."""
        from orca.share.importing import import_bundle

        imported = import_bundle(self._store, self.cwd / file, self._key_file(signer))
        trace, seal = imported.trace, imported.seal
        if seal.digest is None:
            self._log(Log("warn", "import.plain", f"{file} is a plain zip file: no digest covers its files"))
        if trace.integrity() == "mismatch":
            self._log(Log("warn", "trace.integrity", f"the events of {trace.run_id} changed after its seal"))
        manifest = trace.manifest
        return ImportedRun(
            runId=trace.run_id,
            runDir=str(trace.dir),
            new=imported.new,
            command=manifest.argv,
            agent=manifest.adapter.id,
            agentVersion=manifest.adapter.harness_version,
            architecture=manifest.platform.arch if manifest.platform else None,
            imageBuild=_image_build(manifest.adapter),
            digest=seal.digest,
            signer=seal.signer,
            verified=signer is not None,
        )

    def check(self, run: File = "last") -> Checked:
        """Validate a run, a run's folder or a bundle, from any writer, against the trace format."""
        from orca.share.checking import check

        path = self.cwd / run
        if isinstance(run, str) and (run == "last" or (RUN_ID.fullmatch(run) and not path.exists())):
            path = self._store.resolve(run)
        found = [violation._asdict() for violation in islice(check(path.resolve()), _MAX_VIOLATIONS + 1)]
        more = len(found) > _MAX_VIOLATIONS
        return Checked(path=str(path), valid=not found, violations=found[:_MAX_VIOLATIONS], more=more)

    def scrub(
        self,
        run: str = "last",
        *,
        match: Sequence[str] = (),
        dry_run: bool = False,
        drop_fs: bool = False,
        rewrite_fs: bool = False,
    ) -> Scrubbed:
        """Remove each text in `match`, and whatever the detectors find, from a run."""
        from orca.compare.results import scrub_results
        from orca.redact.placeholder import kind_of
        from orca.search.index import forgetting
        from orca.share.scrub import scrub

        if drop_fs and rewrite_fs:
            raise UsageError("--drop-fs and --rewrite-fs exclude each other", "give one of the two")
        action: Literal["keep", "drop", "rewrite"] = (
            "drop" if drop_fs else "rewrite" if rewrite_fs else "keep"
        )
        run_id = self._store.resolve(run).name
        with nullcontext() if dry_run else forgetting(self._store, run_id):
            outcome = scrub(self._store, run_id, match, action, dry_run=dry_run)
        for path in scrub_results(self._store, run_id, match, dry_run=dry_run):
            outcome.reverted[str(path.relative_to(self._store.project))] = "its comparison is still running"
        self._warn_of_remains(run_id, outcome)
        by_rule = Counter(map(kind_of, outcome.removed.elements()))
        return Scrubbed(
            runId=run_id,
            dryRun=dry_run,
            removed=by_rule.total(),
            byRule=dict(by_rule),
            reverted=[Reverted(where=where, reason=reason) for where, reason in outcome.reverted.items()],
            fs=action,
            fsMatches=outcome.objects_found,
            fsRemaining=outcome.objects_left,
            relatives=outcome.relatives,
            clean=not (outcome.reverted or outcome.objects_left or outcome.relatives),
        )

    def gc(
        self, *, older_than: str | None = None, keep: int | None = None, dry_run: bool = False
    ) -> Collected:
        """Remove the runs that are past both limits, and whatever killed runs left behind."""
        from orca.compare.results import collect_results
        from orca.runtime.sweep import sweep_containers
        from orca.search.index import forgetting
        from orca.share.gc import collect, parse_duration
        from orca.workspace.scratch import sweep

        if keep is not None and keep < 0:
            raise UsageError("--keep cannot be negative", "give the number of runs to keep")
        seconds = None if older_than is None else parse_duration(older_than)
        with nullcontext() if dry_run else forgetting(self._store):
            garbage = collect(self._store, older_than=seconds, keep=keep, dry_run=dry_run)
        for folder in garbage.with_work:
            message = f"{folder} stays, since it may hold the only copy of a rewind's commits"
            self._log(Log("warn", "gc.work_kept", message, "delete it once you have fetched them"))
        if not dry_run:
            collect_results(self._store)
        try:
            containers = sweep_containers(dry_run)
        except OrcaError as error:
            containers = []
            self._log(Log("info", "gc.no_engine", f"containers were not swept: {error.message}"))
        return Collected(
            dryRun=dry_run,
            removed=[run.name for run in garbage.runs],
            spared=list(garbage.spared),
            orphanBlobs=len(garbage.blobs),
            worktrees=[str(path) for path in garbage.worktrees],
            scratch=[str(path) for path in sweep(dry_run)],
            containers=containers,
            bytes=garbage.bytes,
        )

    def _key_file(self, name: File | None) -> Path | None:
        return None if name is None else self.cwd / name

    def _warn_of_remains(self, run_id: str, outcome: "ScrubResult") -> None:
        places: dict[str, list[str]] = {}
        for where, reason in outcome.reverted.items():
            places.setdefault(reason, []).append(where)
        for reason, wheres in places.items():
            listed = ", ".join(wheres[:5]) + (f" and {len(wheres) - 5} more" if len(wheres) > 5 else "")
            self._log(Log("warn", "scrub_reverted", f"scrub_reverted: {listed} may hold it still: {reason}"))
        if outcome.objects_left:
            message = f"the files of {run_id} still hold the text, in {count(outcome.objects_left, 'object')}"
            hint = "--rewrite-fs rebuilds the snapshots without it, and --drop-fs deletes them"
            self._log(Log("warn", "scrub.snapshots", message, hint))
        if outcome.relatives:
            message = f"related runs hold the text too: {', '.join(outcome.relatives)}"
            self._log(Log("warn", "scrub.relatives", message, "scrub each of them in the same way"))
        if outcome.sharers:
            message = (
                f"other runs have the same files, and keep them in the store: {', '.join(outcome.sharers)}"
            )
            self._log(Log("warn", "scrub.shared", message, "scrub each of them in the same way"))
        for path in outcome.conversations:
            message = f"a conversation kept for resuming, or a saved setup, holds the text too: {path}"
            hint = "it is never exported; delete it, and scrub any run that resumed it"
            self._log(Log("warn", "scrub.conversation", message, hint))


def _image_build(adapter: "AdapterInfo") -> str:
    """The user may paste this line, so the trace gives it only a known name and a plain version."""
    from orca.runtime.recipes import known_agents

    version, agents = adapter.harness_version or "", known_agents()
    exact, short = adapter.id, adapter.id.removesuffix("-code").removesuffix("-cli")
    if re.fullmatch(r"[0-9][0-9a-z.-]{0,30}", version) and (exact in agents or short in agents):
        return f"orca image build {exact if exact in agents else short}@{version}"
    return f"orca image build {short}" if short in agents else "orca image build"
