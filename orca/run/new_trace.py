"""Create a run's trace with its first events, and seal it when the run ends."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from orca.adapters import Launch
from orca.base.errors import OrcaError
from orca.permissions import grants
from orca.record.made_up import MadeUpValues
from orca.record.recorder import Recorder
from orca.redact.detect import GUESSED
from orca.redact.names import is_secret_name
from orca.redact.placeholder import kind_of
from orca.redact.redactor import POLICY_VERSION, Redactor
from orca.replay.stored_run import StoredRun
from orca.run.launch import passed_variables
from orca.run.plan import CallerStreams, Plan, RunResult
from orca.runtime.spec import HOST_IMAGE
from orca.trace.events import ForkEvent, RunEnd, RunStart
from orca.trace.writer import TraceWriter
from orca.version import __version__
from orca.workspace.stage import Stage


@contextmanager
def open_trace(
    plan: Plan, io: CallerStreams, facts: Mapping[str, Any], launch: Launch, stage: Stage | None
) -> Iterator[tuple[Recorder, RunResult]]:
    """Start a trace, and seal it on every path. An `OrcaError` inside becomes the outcome's error."""
    redactor = _redactor(plan, stage)
    for secret in launch.secrets:
        redactor.know(secret, "env")
    writer = TraceWriter(
        plan.store,
        redactor,
        run_id=plan.run_id,
        adapter={"id": plan.adapter.id, "version": __version__},
        argv=plan.argv,
        cwd=plan.workdir,
        env=launch.env,
        git=stage.git if stage else None,
        parent_run=plan.parent.trace.run_id if plan.parent else None,
        fork_point=plan.fork.seq if plan.fork else None,
        fork_model=plan.fork.model if plan.fork else None,
    )
    recorder = Recorder(writer, redactor, plan.adapter, io.log)
    outcome = RunResult(plan.run_id, writer.dir, facts=dict(facts))
    granted, abandoned = _granted(plan, facts), "interrupted"
    try:
        if granted is not None:
            grants.remember(writer.dir, granted, sealed=False)
            recorder.made_up = MadeUpValues(plan.run_id, redactor)
        _begin(plan, recorder, facts, launch)
        yield recorder, outcome
    except OrcaError as error:
        recorder.halt(error)
    except Exception as error:
        abandoned = f"{type(error).__name__}: {error}"
        raise
    finally:
        _end(recorder, outcome, abandoned)
        if granted is not None and outcome.events:
            with suppress(OSError):  # the disk is full: the entry from the start still holds
                grants.remember(writer.dir, granted)


def _redactor(plan: Plan, stage: Stage | None) -> Redactor:
    own = plan.parent.secrets.items() if plan.parent and plan.permissions.recorded_choices else ()
    # What the user scrubbed may be shorter than `know` accepts.
    scrubbed = (value for name, value in own if name.startswith("<secret:scrub:") and name != value)
    then = plan.parent.trace.manifest.redaction if plan.parent and not plan.fresh else None
    redactor = Redactor(
        scrubbed, workdir=plan.workdir, policy=then.policy_version if then else POLICY_VERSION
    )
    for key in plan.routes.keys() if plan.routes else ():
        redactor.know(key, "api_key")
    given = [value for name, value in plan.permissions.variables.items() if is_secret_name(name)]
    for value in (*given, *(stage.secrets if stage else ()), *(plan.revival.secrets if plan.revival else ())):
        redactor.know(value, "env")
    for value in _redacted_everywhere(plan.parent) if plan.parent else ():
        redactor.know(value)  # so that live requests are redacted as the recorded ones were
    return redactor


def _redacted_everywhere(run: StoredRun) -> list[str]:
    """A guessed secret was hidden only where it looked like one: `postgres` as a password, not as a user."""
    records = run.trace.redactions() if run.secrets else []
    scrubbed = {str(record.get("placeholder")) for record in records if record.get("identifier") == "scrub"}
    return [value for name, value in run.secrets.items() if name in scrubbed or kind_of(name) not in GUESSED]


def _granted(plan: Plan, facts: Mapping[str, Any]) -> grants.Grants | None:
    if not plan.permissions.keeps_grants:
        return None
    image = facts.get("image")
    pinned = image if image == HOST_IMAGE else facts.get("image_id")  # a tag can move
    return grants.grants_of(replace(plan.options, image=pinned))


def _begin(plan: Plan, recorder: Recorder, facts: Mapping[str, Any], launch: Launch) -> None:
    parent, permissions = plan.parent.trace.run_id if plan.parent else "", plan.permissions
    start = RunStart(
        adapter=plan.adapter.id,
        cwd=plan.workdir,
        proxy=launch.proxy,
        mode="fork" if plan.fork else "replay" if parent else "record",
        format=plan.parent.format if plan.parent else None,
        trusted=permissions.keeps_grants,
        shell=plan.options.shell,
        agent_env=passed_variables(plan),
        adapter_facts=launch.facts,
        given_env=sorted(permissions.variables),
        allow_host=list(permissions.hosts),
        parent_run="" if plan.fork else parent,
        forked_from=parent if plan.fork else "",
    )
    recorder.write(start.including(facts))
    if plan.fork:
        model = plan.fork.model or plan.adapter.id
        recorder.write(ForkEvent(parent_run=parent, fork_point=plan.fork.seq, model=model))


def _end(recorder: Recorder, outcome: RunResult, abandoned: str) -> None:
    if recorder.stopped.done():
        reason = recorder.stopped.result()
        if isinstance(reason, OrcaError):
            outcome.error, abandoned = reason, reason.message
        else:
            outcome.halt, abandoned = reason, reason.reason
    end = RunEnd(error=abandoned)
    if ended := outcome.exit:
        end = RunEnd(exit_code=ended.code, signal=ended.signal or "", cause=ended.cause or "")
    try:
        recorder.write(end)
        recorder.writer.seal(outcome.exit.code if outcome.exit else None)
    except OrcaError as error:  # the disk is full: what was written stays readable
        outcome.error = outcome.error or error
        return
    outcome.events = recorder.writer.count
    outcome.exchanges, outcome.failed_exchanges = recorder.exchanges, recorder.failed_exchanges
    outcome.last_failure = recorder.last_failure
