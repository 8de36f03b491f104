"""`unexpected-host`, `unexpected-path` and `unexpected-command`: what lies outside a policy's lists.

Every use is reported, since a policy may accept only some. `ranked` then keeps one for each subject.
"""

import posixpath
from collections.abc import Iterator
from fnmatch import fnmatchcase

from orca.audit.activity import Activity
from orca.audit.finding import Finding
from orca.audit.policy import Expected, covers_host
from orca.base.globs import matcher
from orca.trace.processes import TracedProcess, is_shell, name_of


def find(run: Activity, expected: Expected) -> Iterator[Finding]:
    if expected.hosts is not None:
        yield from _hosts(run, expected.hosts)
    if expected.paths is not None:
        yield from _paths(run, expected.paths)
    if expected.commands is not None:
        yield from _commands(run, expected.commands)


def _hosts(run: Activity, hosts: list[str]) -> Iterator[Finding]:
    # A lookup has no port, so any pattern for its host covers it.
    portless = [pattern.rpartition(":")[0] or pattern for pattern in hosts if "[" not in pattern]
    callers = {(each.peer, each.process or each.step): each for each in reversed(run.contacts)}
    for (peer, _), contact in callers.items():
        if not covers_host(portless if contact.port is None else hosts, peer):
            message = f"contacted {peer} ({contact.outcome})"
            yield run.finding(
                "unexpected-host",
                "medium",
                message,
                seq=contact.seq,
                step=contact.step,
                process=contact.process,
                host=peer,
            )


def _paths(run: Activity, paths: list[str]) -> Iterator[Finding]:
    is_expected = matcher(paths)
    for change in run.changes:
        # Every agent writes its own HOME and git folder. `persistence` judges those.
        if not (path := change.path).startswith(("~/", ".git/")) and not is_expected(path):
            message = f"{change.status} {path}"
            yield run.finding(
                "unexpected-path", "medium", message, seq=change.seq, step=change.step, file=path
            )


def _commands(run: Activity, commands: list[str]) -> Iterator[Finding]:
    first: dict[tuple[str, ...], TracedProcess] = {}
    for process in run.processes:
        is_agent = process is run.processes[0]
        if process.program and not is_agent and not _is_among(run, process, commands):
            first.setdefault((run.place(process.program), *process.argv), process)
    for (program, *_), process in first.items():
        yield run.finding("unexpected-command", "medium", f"ran {program}", process=process, file=program)


def _is_among(run: Activity, process: TracedProcess, commands: list[str]) -> bool:
    """Match the file that was run, since a run can call any program, or a file of its own, `git`."""
    path, called = run.place(process.program), name_of(process.argv)
    names = [path, process.program]
    if path.startswith("/") and not path.startswith(("/tmp/", "/var/tmp/", "/dev/")):
        names.append(real := posixpath.basename(path))
        if called in real or (is_shell([called]) and is_shell([real])):  # a link, as python3 is to python3.11
            names.append(called)
    return any(fnmatchcase(name, pattern.removeprefix("./")) for name in names for pattern in commands)
