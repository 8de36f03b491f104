"""Go back to a turn of a run and take over from there, and adopt or undo the result."""

import shlex
from dataclasses import replace
from typing import TYPE_CHECKING

from orca.api.running import Running
from orca.base.dirs import cache_dir
from orca.base.errors import OrcaError, UsageError
from orca.base.log import Log
from orca.base.options import Options
from orca.run.results import Adopted, RewindPrompt, Rewound, Undone

if TYPE_CHECKING:
    from orca.run.plan import Plan, RunResult


class Rewinding(Running):
    """`rewind`."""

    def rewind_prompts(self, run: str = "last") -> list[RewindPrompt]:
        """A run's prompts, each with the `to` that goes back to just before it."""
        from orca.run.rewind import prompts_of

        return prompts_of(self._store.open(run))

    def rewind(
        self,
        run: str = "last",
        options: Options | None = None,
        *,
        to: int,
        model: str | None = None,
        in_place: bool = False,
    ) -> Rewound:
        """Run the agent on this process's terminal, with the files and conversation that it had at `to`."""
        from orca.replay.stored_run import StoredRun
        from orca.run.fork import going_live
        from orca.run.replay import check_replayable, plan_rerun
        from orca.run.rewind import for_the_user, rewind_point
        from orca.run.summary import tell_divergences
        from orca.runtime.terminal import has_terminal
        from orca.trace.reader import Trace

        parent = StoredRun.open(self._store.resolve(run))
        check_replayable(parent.trace, self._log, whole=False)
        point = rewind_point(parent.trace, to)
        plan = for_the_user(
            plan_rerun(self._store, parent, options or Options(), self._log, in_place=in_place)
        )
        if not (self._interactive and has_terminal()):
            hint = f"in a script, use `orca replay {parent.trace.run_id} --from SEQ --prompt TEXT`"
            raise UsageError("a rewind needs a terminal to give the agent to", hint)
        plan = going_live(plan, self._log, loose=False, fork=point, from_seq=None, model=model, login=True)
        message = f"replaying {parent.trace.run_id} up to seq {point.seq}; after that the agent is yours"
        self._log(Log("info", "rewind.replaying", message))
        if not in_place:
            plan = replace(plan, kept_folder=cache_dir() / "worktrees" / plan.run_id)
        outcome = self._in_saved_folder(plan) if in_place else self._execute(plan)
        tell_divergences(Trace(outcome.dir), self._log)
        if outcome.blocked:
            self._log(Log("warn", "net.blocked", f"refused: {', '.join(outcome.blocked[:10])}"))
        reasons = [outcome.halt.reason] if outcome.halt else []
        if not (reasons or outcome.went_live):
            reasons.append(f"the agent ended before seq {point.seq}")
        for reason in reasons:
            self._log(Log("error", "rewind.reason", f"the rewind was stopped: {reason}"))
        result = Rewound(
            runId=outcome.run_id,
            parentRunId=parent.trace.run_id,
            seq=point.seq,
            liveCalls=outcome.live_calls,
            reasons=reasons,
            exitCode=(outcome.exit.code if outcome.exit else 1) or int(bool(reasons)),
        )
        if plan.kept_folder:
            result["worktree"] = str(plan.kept_folder)
            hint = f"to adopt the result, run `orca rewind {outcome.run_id} --adopt`"
            if (plan.kept_folder / ".git").is_dir():
                hint += f"; `git fetch {shlex.quote(result['worktree'])} HEAD` gets any commits"
            self._log(Log("info", "rewind.kept", hint))
        return result

    def _in_saved_folder(self, plan: "Plan") -> "RunResult":
        from orca.workspace.saved_state import saved_states, set_files

        assert plan.parent
        with saved_states(self._store.project) as states:
            saved = states.save()
            try:
                set_files(self._store.project, plan.parent.shadow, plan.parent.tree_at(0))
                return self._execute(plan)
            finally:
                if (self._store.runs_dir / plan.run_id).exists():
                    self._log(_saved_in(str(saved)))
                else:  # the agent never started
                    states.undo()

    def rewind_adopt(self, run: str = "last") -> Adopted:
        """Save the project folder, and then give it the files that a run ended with."""
        from orca.replay.stored_run import StoredRun
        from orca.run.replay import plan_rerun
        from orca.workspace.saved_state import saved_states, set_files

        stored = StoredRun.open(self._store.resolve(run))
        run_id = stored.trace.run_id
        if not plan_rerun(self._store, stored, Options(), self._log).permissions.unconfined:
            hint = f"read `orca diff {run_id}`, and apply it yourself"
            raise OrcaError(f"{run_id} is a stranger's run, so it may not change your folder", hint)
        tree = stored.tree_at(-1)
        with saved_states(self._store.project) as states:
            saved = str(states.save())
            self._log(_saved_in(saved))
            set_files(self._store.project, stored.shadow, tree)
        return Adopted(runId=run_id, saved=saved)

    def rewind_undo(self) -> Undone:
        """Bring the project folder back to what it was before the last rewind in place, or adoption."""
        from orca.workspace.saved_state import saved_states

        with saved_states(self._store.project) as states:
            replaced, git = states.undo()
        if git:
            message = f"this took back the commits made since the folder was saved; they are in {git}"
            hint = f"`git fetch {shlex.quote(str(git))} 'refs/*:refs/undone/*'` gets them"
            self._log(Log("warn", "rewind.commits_undone", message, hint))
        return Undone(replaced=str(replaced) if replaced else None)


def _saved_in(saved: str) -> Log:
    return Log(
        "info", "rewind.saved", f"the folder as it was is in {saved}", "`orca rewind --undo` brings it back"
    )
