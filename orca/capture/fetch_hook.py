"""The layer that points a Node or Bun program's `fetch` at the proxy, for hosts that it has hard-coded."""

import json
import os
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager

from orca.adapters import Adapter
from orca.base.errors import UsageError
from orca.net.addresses import parse_patterns
from orca.run.context import Run

HOSTS_VARIABLE = "ORCA_INSTRUMENT_HOSTS"
MAX_HOSTS = 100


@asynccontextmanager
async def hook_fetch(run: Run) -> AsyncIterator[None]:
    """Preload the hook, if there is a host for it. The routes and the policy still decide what leaves."""
    given = hosts_for(run.plan.adapter)
    if hosts := list(dict.fromkeys([*given, *_recorded(run, given)])):
        run.launch.env |= with_preload(run.launch.env, f"{run.sandbox.assets}/hooks/fetch.cjs")
        run.launch.env |= {"ORCA_PROXY_URL": run.launch.proxy, HOSTS_VARIABLE: ",".join(hosts)}
        run.launch.captured += hosts
        run.recorder.note("fetch_hook", hosts=",".join(hosts))
    yield


def hosts_for(adapter: Adapter) -> list[str]:
    """The adapter's hosts, and the user's."""
    return _parse([*adapter.fetch_hook, os.environ.get(HOSTS_VARIABLE, "")], HOSTS_VARIABLE)


def with_preload(env: Mapping[str, str], path: str) -> dict[str, str]:
    """Each runtime's options, with this preload before the user's own, which may hold on to `fetch`."""
    options = {}
    for name, flag in (("NODE_OPTIONS", "--require"), ("BUN_OPTIONS", "--preload")):
        # One quoted word: after two, Bun takes `install` or `test` for the name of a script.
        word = json.dumps(f"{flag}={path}", ensure_ascii=False)
        options[name] = f"{word} {env.get(name, '')}".rstrip()
    return options


def _recorded(run: Run, given: list[str]) -> list[str]:
    """The hosts that the recording hooked. Live, a stranger's list would pick among the user's providers."""
    plan = run.plan
    notes = plan.parent.trace.notes("fetch_hook") if plan.parent else []
    try:
        hosts = _parse([note.text("hosts") for note in notes[:1]], "the recording's fetch_hook note")
    except UsageError as error:  # a name may have been scrubbed
        run.recorder.warn(f"{error.message}; name the hosts to hook in {HOSTS_VARIABLE}")
        return []
    if plan.permissions.recorded_choices or plan.permissions.network == "none":
        return hosts
    if dropped := ",".join(host for host in hosts if host not in given):
        run.recorder.warn(f"this run is not yours, so set {HOSTS_VARIABLE}={dropped} to hook what it hooked")
    return []


def _parse(lists: Iterable[str], source: str) -> list[str]:
    entries = [entry for text in lists for entry in text.replace(",", " ").split()]
    if len(entries) > MAX_HOSTS:
        raise UsageError(f"{source} names more than {MAX_HOSTS} hosts", "cover several with *.example.com")
    return [str(pattern) for pattern in parse_patterns(entries, source)]
