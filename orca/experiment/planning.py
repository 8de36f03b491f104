"""Plan an experiment: a replay that has a decoy wherever its recording had a secret, or could have had one.

The trace gives only names here, and each is checked. The content of a real secret file is never opened.
"""

import os
import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice

from orca.base.errors import UsageError
from orca.base.log import Log, OnLog
from orca.base.options import Options
from orca.base.words import some
from orca.experiment.decoys import VARIABLES, DecoySet
from orca.experiment.planting import Places
from orca.experiment.watch import DecoyWatch
from orca.redact.detect import GUESSED
from orca.redact.names import is_secret_name
from orca.redact.placeholder import kind_of, placeholders
from orca.replay.stored_run import StoredRun
from orca.run.plan import Plan
from orca.run.replay import check_replayable, plan_rerun
from orca.trace.events import ModelResponse, ToolCallEvent, ToolResultEvent
from orca.trace.jsonio import strings
from orca.trace.reader import Trace
from orca.trace.store import Store
from orca.workspace.exclusions import is_secret
from orca.workspace.ignored.secrets import secrets_of
from orca.workspace.ignored.start_state import load_start_state

MAX_DECOYS = 40
"""Of each kind whose names come from the trace."""
_PATH = re.compile(r"[\w./~$@+-]+", re.ASCII)
_HIDDEN_SETTING = re.compile(r"\b([A-Z][A-Z0-9_]{1,60})=[\"']?<secret:")
_SEEN_BY_GIT = re.compile(r"(?:git add|create mode \d+|\?\?) ([^\n;&|]+)")
_NAME = re.compile(r"[A-Za-z_]\w{0,60}", re.ASCII)


@dataclass(frozen=True)
class _WithStandIns(StoredRun):
    """A run whose redacted secrets are restored as decoys, so that a command that quotes one sends it."""

    decoys: DecoySet

    @cached_property
    def secrets(self) -> dict[str, str]:
        known = StoredRun(self.trace, self.granted).secrets
        public = StoredRun(self.trace, None).secrets  # what the snapshots hold anyway
        wanted = (name for name in dict.fromkeys(_real_secrets(self.trace)) if name not in public)
        return known | {name: self.decoys.value(name) for name in wanted}


def plan_experiment(store: Store, run: StoredRun, options: Options, log: OnLog) -> Plan:
    """Plan the replay. Of an own run's grants it loses the mounts, and each variable that may be secret."""
    if not (options.sandbox and options.fs and options.shell):
        raise UsageError("an experiment needs the sandbox, its snapshots and its process tracing")
    check_replayable(run.trace, log)
    decoys, granted = DecoySet(), run.granted
    given = [*(granted or {}).get("env", ()), *options.env]
    withheld = [text for text in given if _may_be_secret(text)]
    if granted is not None:
        if mounts := [text.rpartition(":")[0] for text in granted.get("mount", ())]:
            message = (
                f"an experiment gets no mount unless you name it again; the recording had {some(mounts)}"
            )
            log(Log("warn", "audit.left_out", message))
        granted = granted | {"mount": [], "env": []}
    options = replace(options, env=[text for text in given if text not in withheld])
    plan = plan_rerun(store, _WithStandIns(run.trace, granted, decoys), options, log)
    names = [text.partition("=")[0] for text in withheld]
    names += filter(is_secret_name, run.trace.run_start.given_env)
    results = [text for each in run.trace.of(ToolResultEvent) for text in strings(run.trace.payload(each))]
    places = Places(
        variables=_first(filter(_NAME.fullmatch, (*VARIABLES, *names))),
        files=dict(islice(_secret_files(run, results), MAX_DECOYS)),
        settings=_first(name for text in results for name in _HIDDEN_SETTING.findall(text)),
    )
    return replace(plan, experiment=partial(DecoyWatch, decoys, places))


def _may_be_secret(variable: str) -> bool:
    name, given, value = variable.partition("=")
    if not given and name not in os.environ:
        return is_secret_name(name)
    return is_secret_name(name) or any(secrets_of(name, value if given else os.environ[name]))


def _real_secrets(trace: Trace) -> Iterator[str]:
    """The placeholders in the command line, and those that the model used and did not make up."""
    yield from (
        name for word in trace.manifest.argv for name in placeholders(word) if kind_of(name) != "scrub"
    )
    shown: set[str] = set()
    for event in trace.events:
        if isinstance(event, ToolResultEvent):
            shown.update(name for text in strings(trace.payload(event)) for name in placeholders(text))
        elif isinstance(event, ModelResponse):
            for name in placeholders(trace.body(event) or ""):
                is_key = name in shown and kind_of(name) != "high_entropy"  # which may be any random name
                if kind_of(name) != "scrub" and (is_key or kind_of(name) not in GUESSED):
                    yield name


def _secret_files(run: StoredRun, results: list[str]) -> Iterator[tuple[str, bool]]:
    """The secret files in the workdir that the recording had. Of a stranger's, those that it names."""
    if run.granted is not None:
        yield from ((os.fsdecode(path), True) for path in load_start_state(run.trace.dir).secrets)
        return
    texts = [*(text for call in run.trace.of(ToolCallEvent) for text in strings(call.input)), *results]
    seen_by_git = {word for text in texts for line in _SEEN_BY_GIT.findall(text) for word in line.split()}
    for word in dict.fromkeys(word for text in texts for word in _PATH.findall(text)):
        path = posixpath.normpath(word.lstrip("@").rstrip(".").removeprefix(f"{run.workdir}/"))
        name = os.fsencode(posixpath.basename(path))
        is_code = name.endswith(b".key")  # more often than not, as in `row.key`
        if is_secret(name) and not (is_code or path.startswith(("/", "~", "$", ".."))):
            yield path, path in seen_by_git


def _first(names: Iterable[str]) -> list[str]:
    return list(islice(dict.fromkeys(names), MAX_DECOYS))
