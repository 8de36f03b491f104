"""Judge what runs did, for a person or for a CI job."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from orca.api.sharing import File, Sharing
from orca.base.errors import OrcaError, UsageError
from orca.base.log import Log
from orca.base.options import Options
from orca.trace.layout import RUN_ID

if TYPE_CHECKING:
    from orca.audit.policy import Policy
    from orca.report.audit import Audit, Judgement
    from orca.trace.reader import Trace

MAX_POLICY = 1 << 20
Files = File | Sequence[File]


class _PolicyInReach(UsageError):
    """It concerns one run, whose trace says where it could write, and so it does not end a batch."""


class Auditing(Sharing):
    """`audit`. The text in its results is the trace's own, so escape it wherever it is shown."""

    def audit(
        self,
        run: str = "last",
        options: Options | None = None,
        *,
        replay: bool = False,
        policy: File | None = None,
        report: Files = (),
    ) -> "Audit":
        """A run's findings, and what it ran, wrote and tried to reach. A bundle is imported first.

        With `replay`, it is replayed among decoys, in a sandbox with these `options`, and that is audited.
        """
        reports = self._report_paths(report)
        result = self._audit(run, policy, _for_experiment(options, replay))
        self._write_reports([result], reports)
        return result

    def audit_many(
        self,
        runs: Sequence[str],
        options: Options | None = None,
        *,
        replay: bool = False,
        policy: File | None = None,
        report: Files = (),
    ) -> "list[Judgement]":
        """Audit runs, bundles and folders of bundles. One that cannot be judged is `incomplete`."""
        from orca.report.audit import unreadable
        from orca.run.batch import expand

        reports = self._report_paths(report)
        results: list[Judgement] = []
        experiment = _for_experiment(options, replay)
        for name in expand(runs, self.cwd):
            try:
                results.append(self._audit(name, policy, experiment))
            except OrcaError as error:
                if isinstance(error, UsageError) and not isinstance(error, _PolicyInReach):
                    raise
                results.append(unreadable(name, error.message))
        self._write_reports(results, reports)
        return results

    def _audit(self, name: str, policy: File | None, experiment: Options | None) -> "Audit":
        from orca.permissions import grants
        from orca.report.audit import audit

        rules = None if policy is None else _read_policy(self.cwd / policy)
        is_bundle = name != "last" and not RUN_ID.fullmatch(name) and (self.cwd / name).is_file()
        trace = self._store.open(self.import_run(name)["runId"] if is_bundle else name)
        own = grants.lookup(trace.dir) is not None
        if policy is not None:
            self._refuse_within_reach(self.cwd / policy, trace, own=own)
        if experiment is None:
            result = audit(trace, own=own, policy=rules)
        else:
            from orca.experiment.running import run_experiment

            result = run_experiment(self._store, trace, experiment, rules, self._log)
        if is_bundle or result["runId"] != trace.run_id:
            result["source"] = name if is_bundle else trace.run_id
        return result

    def _refuse_within_reach(self, policy: Path, trace: "Trace", *, own: bool) -> None:
        """Refuse a policy that the audited run could have written, or could have pointed elsewhere."""
        from orca.report.audit import writable_folders
        from orca.report.files import Snapshots

        folders = {Path(each) for each in writable_folders(trace)} | ({self.cwd} if own else set())
        # Every folder on the way counts, since the run could have made any of them a link.
        places = {
            policy.resolve(),
            *(step.parent.resolve() / step.name for step in (policy, *policy.parents)),
        }
        places = {place for place in places if place.name != ".." and place not in folders}
        inside = any(place.is_relative_to(folder) for place in places for folder in folders)
        # A checkout of the run's work is its workdir too, wherever it lies.
        snapshots = Snapshots(trace)
        if tree := snapshots.held(next(reversed(snapshots.events), None)):
            names = (place.relative_to(self.cwd) for place in places if place.is_relative_to(self.cwd))
            inside |= any(snapshots.shadow.read(tree, str(name)) is not None for name in names)
        if inside:
            raise _PolicyInReach(
                f"the policy {os.path.normpath(policy)} lies in the workdir of {trace.run_id}, "
                "where the run could have changed it",
                "keep the policy outside the project",
            )

    def _report_paths(self, report: Files) -> list[Path]:
        paths = [self.cwd / name for name in ([report] if isinstance(report, str | os.PathLike) else report)]
        for path in paths:
            from orca.report.audit_files import WRITERS
            from orca.trace.files import check_output

            check_output(path, WRITERS)
        return paths

    def _write_reports(self, results: "Sequence[Judgement]", paths: Sequence[Path]) -> None:
        for path in paths:
            from orca.report.audit_files import write_report

            write_report(results, path)
            self._log(Log("info", "audit.wrote", f"wrote {path}"))


def _for_experiment(options: Options | None, replay: bool) -> Options | None:
    if not replay and options not in (None, Options()):
        raise UsageError(
            "without --replay, an audit starts no sandbox", "add --replay, or drop the sandbox's flags"
        )
    return (options or Options()) if replay else None


def _read_policy(path: Path) -> "Policy":
    from orca.audit.policy import parse_policy

    try:
        with path.open("rb") as file:
            data = file.read(MAX_POLICY + 1)
        if len(data) > MAX_POLICY:
            raise UsageError(f"{path} is over {MAX_POLICY >> 20} MiB", "check that it is the policy")
        return parse_policy(data.decode("utf-8-sig"), str(path))
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}", "check the path") from error
    except UnicodeDecodeError as error:
        raise UsageError(f"{path} is not UTF-8", "save it as UTF-8") from error
