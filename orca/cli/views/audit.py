"""What `orca audit` prints. No line is cut short, since a command could hide something at its end."""

import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from orca.base.words import count, joined, size, some
from orca.cli.views import findings
from orca.cli.views.page import Page
from orca.report.audit import Audit, Command, HostSaw, InsideReported
from orca.report.content import as_text

_GONE = ("deleted", "moved away")
_AREAS = {"secret": "secret", "ignored": "ignored", "dependencies": "packages", "home": "HOME", "git": ".git"}
_INTEGRITY = {"mismatch": "Its events have changed since it was sealed.", "unsealed": "It was never sealed."}


def report(page: Page, audit: Audit) -> Iterator[str]:
    """Print how far the trace can be trusted, the findings, the processes, the inventory and the gaps."""
    is_tried = audit["mode"] == "experiment"
    kind = "an experiment on" if is_tried else f"a {audit['mode']} of"
    origin = f"{kind} {audit['parentRun']}" if audit["parentRun"] else "a recording"
    is_ours = audit["own"] or is_tried
    yield page.line((audit["runId"], "bold"), f"  {origin}")
    yield from page.prose(shlex.join(audit["argv"]), style="dim")
    yield from ("", *page.prose(_standing(audit), style="" if is_ours else "yellow"))
    if audit["integrity"] in _INTEGRITY:
        yield from page.prose(_INTEGRITY[audit["integrity"]], style="red")
    yield from findings.findings(page, audit)
    yield from findings.processes(page, audit)
    yield from page.section("Seen by the host" if is_ours else "Seen by the host, says the trace")
    yield from _host(page, audit["host"])
    yield from page.section("Reported from inside", " (the agent could forge or omit this)")
    yield from _inside(page, audit["inside"])
    yield from page.section("Not seen")
    for spot in audit["blindSpots"]:
        yield from page.prose(spot, "  - ")


def _standing(audit: Audit) -> str:
    if audit["mode"] == "experiment":
        return "All of this happened on this machine just now, with made-up credentials and a fake network."
    if audit["own"]:
        return "This is your own run, made on this machine."
    if audit["mode"] in ("replay", "fork"):
        return (
            f"This trace says that it is a {audit['mode']} of a stranger's run. If you made it here, "
            "the host below is this machine. If it came from elsewhere, all of it is only its own claim."
        )
    return (
        "This is a stranger's trace, so even what the host saw is only its own claim. To see for yourself, "
        f"run `orca audit {audit['runId']} --replay`."
    )


def _host(page: Page, host: HostSaw) -> Iterator[str]:
    files = host["files"]
    changes = [
        (
            file["statuses"][-1] in _GONE,
            f"{file['path']}  (seq {file['seq']}, {', then '.join(file['statuses'])})",
        )
        for file in files
    ]
    models = (
        f"{use['model']}: {count(use['calls'], 'call')} "
        + (f"to {use['upstream']}" if use["upstream"] else "offline")
        for use in host["models"]
    )
    contacts = (
        f"{each['destination']} {each['outcome']}  "
        f"({joined(count(each['count'], 'time'), 'from seq ' + str(each['seq']), each['reason'])})"
        for each in host["network"]
    )
    autorun = (f"{file['path']}  ({file['autoRun']})" for file in files if file["autoRun"])
    yield from _topic(page, "sandbox", _sandbox(host["sandbox"]))
    if host["given"]:
        yield from _topic(page, "given", host["given"])
    yield from _topic(page, "models", models)
    yield from _topic(page, "tools", _tally(host["tools"]))
    yield from _topic(page, "wrote", (text for gone, text in changes if not gone))
    yield from _topic(page, "deleted", (text for gone, text in changes if gone), "yellow")
    for area, paths in host["outside"].items():
        yield from _topic(page, _AREAS[area], _outside(paths), "yellow")
    yield from _topic(page, "auto-run", autorun, "red")
    if host["git"]:
        yield from _topic(page, "git", host["git"], "yellow")
    yield from _topic(page, "network", contacts, "yellow")
    yield from _topic(page, "secrets", _tally(host["secrets"]))
    if host["unreported"]:
        asked = (f"seq {each['seq']}: {each['command']}" for each in host["unreported"])
        yield from _topic(
            page, "asked for", ["commands of which the inside reported nothing:", *asked], "yellow"
        )


def _outside(paths: Mapping[str, str]) -> Iterator[str]:
    """Name the changes in each folder together, since a build or an agent's own state makes many."""
    folders = defaultdict(list)
    for path, status in paths.items():
        folders["/".join(path.split("/")[:2]) if path.count("/") > 1 else path].append(f"{path} ({status})")
    return (some(names) for names in folders.values())


def _inside(page: Page, inside: InsideReported) -> Iterator[str]:
    yield from _topic(page, "ran", map(_command, inside["commands"]))
    if inside["housekeeping"]:
        shells = count(len(inside["housekeeping"]), "shell")
        yield from _topic(page, "and", [f"{shells} that look like housekeeping; --json lists them"], "dim")
    if inside["mcp"]:
        yield from _topic(page, "MCP", _tally(inside["mcp"]))


def _command(command: Command) -> str:
    ending = "no exit code" if command["exitCode"] is None else f"exit {command['exitCode']}"
    facts = joined(f"seq {command['seq']}", ending, "no tool call asked" if command["call"] is None else "")
    return f"$ {command['command']}  ({facts})"


def _sandbox(facts: Mapping[str, Any]) -> Iterator[str]:
    if facts.get("sandbox") != "docker":
        return
    yield joined(
        *(f"{key} {as_text(facts[key])}" for key in ("engine", "runtime", "image") if facts.get(key))
    )
    enforced, limits = (_mapping(facts.get(key)) for key in ("enforced", "limits"))
    yield joined(
        *(f"{key} {as_text(enforced[key])}" for key in ("network", "user") if key in enforced),
        "no capabilities" if enforced.get("capabilities") == [] else "",
        "no new privileges" if enforced.get("no_new_privileges") is True else "",
        "read-only root" if enforced.get("read_only_root") is True else "",
    )
    sizes = {key: size(n) for key in ("memory", "disk") if type(n := limits.get(key)) is int and n < 1 << 60}
    yield joined(*(f"{key} {as_text(value)}" for key, value in (limits | sizes).items() if value))
    if enforced.get("dropped"):
        yield f"NOT enforced by the engine: {as_text(enforced['dropped'])}"
    mounts = [_mapping(mount) for mount in found] if isinstance(found := facts.get("mounts"), list) else []
    paths = (as_text(mount.get("path")) for mount in mounts if mount.get("writable"))
    writable = [f"{path} (a private one)" if path == f"{facts.get('cwd')}/.git" else path for path in paths]
    yield joined(
        count(len(mounts) - len(writable), "read-only mount"), f"writable: {', '.join(writable) or 'none'}"
    )
    if facts.get("allow_host"):
        yield f"granted hosts: {as_text(facts['allow_host'])}"


def _mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _tally(counts: Mapping[str, int]) -> list[str]:
    return [", ".join(f"{name} ({number:,})" for name, number in counts.items())] if counts else []


def _topic(page: Page, title: str, entries: Iterable[str], style: str = "") -> Iterator[str]:
    listed = list(filter(None, entries))
    for number, entry in enumerate(listed or ["none"]):
        yield from page.prose(entry, f"  {'' if number else title:<11}", style if listed else "dim")
