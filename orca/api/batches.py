"""Replay many runs at once, as a CI job does."""

from collections.abc import Sequence

from orca.api.sharing import File, Sharing
from orca.base.errors import UsageError
from orca.base.log import Log
from orca.base.options import Options
from orca.run.results import ReplayRow


class Batches(Sharing):
    """`replay`, with several runs."""

    def replay_many(
        self,
        runs: Sequence[str],
        options: Options | None = None,
        *,
        jobs: int = 1,
        report: File | None = None,
        strict: bool = False,
        lenient: bool = False,
        trace: bool = True,
        ignore_changes: Sequence[str] = (),
        signer: File | None = None,
    ) -> list[ReplayRow]:
        """Replay runs, bundles and folders of bundles offline, `jobs` at a time. `report` gets JUnit XML."""
        import asyncio

        from orca.report.junit import Case, Group, junit_xml
        from orca.run.batch import Batch, expand
        from orca.trace.files import check_output, write_output

        options, out = options or Options(), None if report is None else self.cwd / report
        if jobs < 1:
            raise UsageError("--jobs must be 1 or more")
        if out:
            check_output(out, [".xml"])
        names = expand(runs, self.cwd)
        if signer and (stored := [name for name in names if not (self.cwd / name).is_file()]):
            raise UsageError(f"--signer checks bundles, and {stored[0]} is not one", "give its bundle")
        batch = Batch(
            store=self._store,
            options=options,
            log=self._log,
            import_bundle=lambda name: self.import_run(name, signer)["runId"],
            strict=strict,
            lenient=lenient,
            keep_traces=trace,
            ignore_changes=ignore_changes,
        )
        rows = asyncio.run(batch.run(names, jobs))
        if out:
            cases = []
            for row in rows:
                run = row["replay"].get("traceRunId") if "replay" in row else None
                why, output = "; ".join(row["reasons"]), f"orca ui {run}" if run else ""
                cases.append(Case(row["name"], row["wallMs"], row["verdict"], why, row["details"], output))
            write_output(out, junit_xml("orca replay", [Group("orca replay", cases)]).encode())
            self._log(Log("info", "replay.wrote", f"wrote {out}"))
        return rows
