"""Send a Node or Bun program's `fetch` calls to the proxy, for model hosts that it has hard-coded."""

import json
import os
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager

from orca.adapters import Adapter
from orca.base.errors import UsageError
from orca.capture.capture import Capture
from orca.net.addresses import parse_patterns
from orca.trace.notes import FetchHook

HOSTS_VARIABLE = "ORCA_INSTRUMENT_HOSTS"
MAX_HOSTS = 100


class FetchHookCapture(Capture):
    """Preloads sandbox/hooks/fetch.cjs. That grants nothing: the proxy still decides what may leave."""

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Add the hook to the launch, if there is a host to hook."""
        launch, given = self.context.launch, hosts_for(self.context.adapter)
        if hosts := list(dict.fromkeys([*given, *self._recorded_hosts(given)])):
            launch.env |= with_preload(launch.env, f"{self.context.sandbox.assets}/hooks/fetch.cjs")
            launch.env |= {"ORCA_PROXY_URL": launch.proxy, HOSTS_VARIABLE: ",".join(hosts)}
            launch.captured += hosts
            self.recorder.write(FetchHook(hosts=",".join(hosts)))
        yield

    def _recorded_hosts(self, given: list[str]) -> list[str]:
        """The hosts that the parent hooked. In a live run they select providers, which needs a permission."""
        parent, permissions = self.context.parent, self.context.permissions
        notes = parent.trace.of(FetchHook) if parent else []
        try:
            hosts = _parse([note.hosts for note in notes[:1]], "the recording's fetch_hook note")
        except UsageError as error:  # a name may have been scrubbed
            self.recorder.warn(f"{error.message}; name the hosts to hook in {HOSTS_VARIABLE}")
            return []
        if permissions.recorded_choices or permissions.network == "none":
            return hosts
        if dropped := ",".join(host for host in hosts if host not in given):
            self.recorder.warn(
                f"this run is not yours, so set {HOSTS_VARIABLE}={dropped} to hook what it hooked"
            )
        return []


def hosts_for(adapter: Adapter) -> list[str]:
    """The hosts to hook: those that the adapter names, and those in ORCA_INSTRUMENT_HOSTS."""
    return _parse([*adapter.fetch_hook, os.environ.get(HOSTS_VARIABLE, "")], HOSTS_VARIABLE)


def with_preload(env: Mapping[str, str], path: str) -> dict[str, str]:
    """Node's and Bun's options, with `path` preloaded before the user's own preloads can copy `fetch`."""
    options = {}
    for name, flag in (("NODE_OPTIONS", "--require"), ("BUN_OPTIONS", "--preload")):
        # One quoted word: after two, Bun takes `install` or `test` for the name of a script.
        word = json.dumps(f"{flag}={path}", ensure_ascii=False)
        options[name] = f"{word} {env.get(name, '')}".rstrip()
    return options


def _parse(lists: Iterable[str], source: str) -> list[str]:
    entries = [entry for text in lists for entry in text.replace(",", " ").split()]
    if len(entries) > MAX_HOSTS:
        raise UsageError(f"{source} names more than {MAX_HOSTS} hosts", "cover several with *.example.com")
    return [str(pattern) for pattern in parse_patterns(entries, source)]
