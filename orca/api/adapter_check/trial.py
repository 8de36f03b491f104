"""Record the task in a folder of its own, and clear that away."""

import asyncio
import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from orca.adapters import Adapter
from orca.api.adapter_check.model import ScriptedRoutes, scripted_reply
from orca.api.adapter_check.script import BEFORE, FILE, TASK
from orca.api.loopback import answering
from orca.base.errors import TimedOut, UsageError
from orca.base.options import Options
from orca.run.loop import execute
from orca.run.option_checks import check_options
from orca.run.plan import CallerStreams, Plan, RunResult
from orca.share.gc import collect
from orca.trace.store import Store
from orca.workspace.scratch import remove_tree

_TIMEOUT = 300


def command_for(adapter: Adapter, arguments: Sequence[str]) -> list[str]:
    """The arguments that give the agent the task."""
    if adapter.headless:
        return adapter.headless.with_task(arguments, TASK)
    if not arguments:
        hint = f"give what goes before the prompt, as in `orca adapter check {adapter.id} -- ARGS`"
        raise UsageError(f"orca does not know how to give {adapter.id} a task", hint)
    return [*arguments, TASK]


def record_task(
    store: Store, adapter: Adapter, arguments: Sequence[str], options: Options, io: CallerStreams
) -> RunResult:
    """The agent has the user's settings, but not their keys, hooks or conversations, and reaches no host."""
    (store.project / FILE).write_text(f"{BEFORE}, world\n")
    with answering(partial(scripted_reply, os.fspath(store.project))) as url:
        options = replace(
            options,
            allow_host=[url.removeprefix("http://")],
            keep_limit="0",
            timeout=options.timeout or _TIMEOUT,
        )
        plan = Plan(
            store=store,
            adapter=replace(adapter, sessions=None, extras=None),
            argv=(adapter.id, *arguments),
            workdir=os.fspath(store.project),
            options=check_options(options, store.project),
            routes=ScriptedRoutes(url),
        )
        outcome = asyncio.run(execute(plan, io))
    if outcome.error and not isinstance(outcome.error, TimedOut):  # an agent that hangs is a finding
        raise outcome.error
    return outcome


def discard(store: Store) -> None:
    """Delete the folder, and what orca keeps elsewhere for its runs."""
    collect(store, older_than=None, keep=0, dry_run=False)
    remove_tree(store.project)
