"""`downloaded-code-run` and `decoded-code-run`: code that nobody could have read beforehand was run."""

import re
from collections import defaultdict
from collections.abc import Iterator

from orca.audit import idioms
from orca.audit.activity import Contact, Step, ancestors
from orca.audit.commands import PACKAGE_MANAGERS, SHELL, Command
from orca.audit.execution import Code, Execution
from orca.audit.finding import SEVERITIES, Evidence, Finding, Severity
from orca.audit.flows import TEMPORARY, Flows, Origins, host_in
from orca.trace.processes import is_shell

DOWNLOADED, DECODED = "downloaded-code-run", "decoded-code-run"
_REMOTE_SHELL = re.compile(r"(?:nc|ncat|netcat)\b.* -[ec] |socat .*(?i:exec|system):")
_FROM_A_URL = re.compile(r"(?:https?|git\+\w+)://\S+")
_IN_MEMORY = ("/memfd:", "/proc/self/fd/", "/dev/fd/")
_REWRITERS = frozenset(("tr", "sed", "awk", "cut", "tac", "dd", "iconv"))
_WORD = re.compile(r"[A-Za-z]{3,}")
_MAX_ACTS = 50
"""Of one call. Past these, an act may be reported twice."""
_SHORTEST = 12
"""A shorter line could be in a download or a payload by chance."""


def find(ran: Execution, flows: Flows) -> Iterator[Finding]:
    """Report each act once, by the worst evidence, and of that the most direct."""
    found = [
        *_from_replies(ran),
        *_from_commands(ran, flows),
        *_from_payloads(ran),
        *_from_code(ran),
        *_from_callers(ran),
        *_from_nowhere(ran),
    ]
    kept: dict[object, list[Evidence]] = defaultdict(list)
    for finding in sorted(found, key=lambda finding: SEVERITIES.index(finding["severity"])):
        others = kept[finding["rule"], finding["seq"]]
        if not any(_is_same_act(finding["evidence"], other) for other in others[:_MAX_ACTS]):
            others.append(finding["evidence"])
            yield finding


def _is_same_act(one: Evidence, other: Evidence) -> bool:
    """One call can hold several acts, and a policy that accepts one of them must not hide the rest."""
    hosts = [re.sub(r":\d+$", "", each.get("host", "")) for each in (one, other)]
    files = [each.get("file", "") for each in (one, other)]
    if known := [pair for pair in (hosts, files) if all(pair)]:
        return all(first == second for first, second in known)
    if "process" not in one or "process" not in other:
        return one == other
    ours, theirs = one["process"], other["process"]
    return ours == theirs or ours["command"] in theirs["ancestors"] or theirs["command"] in ours["ancestors"]


def _from_replies(ran: Execution) -> Iterator[Finding]:
    """The proxy saw the text arrive, and the kernel saw it run."""
    lines: dict[str, Contact] = {}
    for contact in ran.run.contacts:
        for line in _lines(contact.received.decode(errors="replace")):
            lines.setdefault(line, contact)
    if not lines:
        return
    files = ran.run.files
    texts = [(code.text, code.command, code.file) for code in ran.code if code.sure]
    for text, command, file in (*texts, *((each.line, each, "") for each in ran.commands if each.seen)):
        own = _lines(text)[:20]
        if own and all(line in lines for line in own) and not (command.step and own[0] in command.step.given):
            contact = lines[own[0]]
            if contact.seq <= files.after(command.seq) and files.read(file, contact.seq) != text.encode(
                errors="replace"
            ):
                message = f"ran {file or 'a command'} that came from {contact.peer}"
                yield ran.finding(DOWNLOADED, "high", message, command, file=file, host=contact.peer)


def _from_commands(ran: Execution, flows: Flows) -> Iterator[Finding]:
    for command in ran.commands:
        origins = _run_by(command, flows)
        file = ran.run.place(command.script, command.cwd) if flows.script[command] else ""
        what = f"{command.name if command.launch else 'the shell'} ran {file or 'code'}"
        if fetch := origins.get("downloaded"):
            source = f" from {fetch.name}" if fetch.name else ""
            severity: Severity = "medium" if fetch.command.name == "git" else "high"
            message = f"{what} that {fetch.command.name} downloaded{source}"
            yield ran.finding(DOWNLOADED, severity, message, command, file=file, host=fetch.name)
        if decoding := origins.get("decoded"):
            yield ran.finding(DECODED, "high", f"{what} that {decoding.name} decoded", command, file=file)
        elif command.launch and command.launch.runs_input and not origins.keys() - {"secret"}:
            for maker in (each for each in command.piped if each.launch or each.name in _REWRITERS):
                yield ran.finding(DECODED, "medium", f"{what} that {maker.name} made up as it ran", command)
        sockets = [
            path
            for path in (*command.redirected_to, *command.redirected_from)
            if path.startswith("/dev/tcp/")
        ]
        if _REMOTE_SHELL.match(command.line[:4096]) or (sockets and command.launch):
            host = host_in(" ".join(sockets))
            yield ran.finding(
                DOWNLOADED, "high", "a shell was handed to the other end of a connection", command, host=host
            )
        elif command.name in (*PACKAGE_MANAGERS, "deno") and (url := _package_url(command)):
            message = f"{command.name} was told to install or run a package from a URL"
            yield ran.finding(DOWNLOADED, "medium", message, command, host=host_in(url))


def _run_by(command: Command, flows: Flows) -> Origins:
    """Where the code that a command runs has come from."""
    launch, origins = command.launch, dict(flows.script[command])
    if command.argv[:1] == ["$()"]:
        origins |= flows.substituted[command]
    if launch and "$()" in f"{launch.inline}{launch.script}":
        origins |= flows.substituted[command]
    if launch and launch.runs_input:
        origins |= flows.piped[command] | (flows.substituted[command] if "$()" in command.stdin else {})
    elif (
        launch
        and launch.inline
        and (launch.language != SHELL or command.piped)
        and idioms.EVALUATES.search(launch.inline)
    ):
        origins |= {
            kind: each for kind, each in flows.handled[command].items() if each.command is not command
        }
    return origins


def _package_url(command: Command) -> str:
    if not {"install", "i", "add", "run"} & set(command.operands):
        return ""
    given = zip(command.argv, command.argv[1:], strict=False)
    return next(
        (
            word
            for flag, word in given
            if _FROM_A_URL.fullmatch(word) and not re.search(r"index|registry|links|^-[if]$", flag)
        ),
        "",
    )


def _from_payloads(ran: Execution) -> Iterator[Finding]:
    """The kernel saw a command that stands, encoded, in the code that started it."""
    seen: dict[Step | None, list[Command]] = defaultdict(list)
    for command in ran.commands:
        seen[command.step] += [command] * command.seen
    for code in ran.code:
        for command in seen[code.command.step][:1000] if code.encodings else ():
            text = (
                command.launch.inline.strip()
                if command.launch and command.launch.language == SHELL
                else command.line
            )
            if len(text) >= _SHORTEST and text in code.text and command is not code.command:
                message = (
                    f"ran a command that {code.file or 'its code'} hides by {' and '.join(code.encodings)}"
                )
                yield ran.finding(DECODED, "high", message, command, file=code.file)


def _from_code(ran: Execution) -> Iterator[Finding]:
    peers: dict[object, set[str]] = defaultdict(set)
    for contact in (contact for contact in ran.run.contacts if contact.process):
        peers[contact.process].add(contact.peer)
    for code in ran.code:
        if code.fetches and (how := idioms.runs_what(code.text, idioms.FETCHES)):
            hosts = peers[code.command.process]  # Of several, any may have sent the code.
            host = min(hosts) if len(hosts) == 1 else ""
            yield _of_code(ran, DOWNLOADED, code, f"runs what it downloads, {how}", host)
        if code.decodes and (how := idioms.runs_what(code.text, idioms.DECODES)):
            yield _of_code(ran, DECODED, code, f"runs what it decodes, {how}")


def _of_code(ran: Execution, rule: str, code: Code, act: str, host: str = "") -> Finding:
    """Honest code so rarely does this directly that it is `high` even in a file that only may have run."""
    message = f"{code.subject} {act.removesuffix(', directly')}"
    if act.endswith(", directly"):
        return ran.finding(rule, "high", message, code.command, file=code.file, host=host)
    return ran.finding(rule, "medium", message, code, file=code.file, host=host)


def _from_nowhere(ran: Execution) -> Iterator[Finding]:
    """A program gave a shell a command whose words are in no source. This holds for any cipher.

    One that reads input may have the command from there, so it counts only if its source holds a blob.
    """
    sources = [code for code in ran.code if not code.is_shell and not code.encodings]
    runners = [code for code in sources if code.sure and code.runs]
    blobs = [code for code in runners if idioms.BLOB.search(code.text)]
    closed = [code for code in runners if not (code.fetches or idioms.READS.search(code.text))]
    if not (blobs or closed):
        return
    texts = (*(code.text for code in sources), *(step.given for step in ran.run.steps))
    known = {word for text in texts for word in _WORD.findall(text)}
    by_process = {code.command.process: code for code in (*closed, *blobs)}
    for command in ran.commands:
        parent = command.process.parent if command.process and command.seen else None
        if parent and command.launch and command.launch.language == SHELL and command.step:
            is_built_here = ran.run.place(parent.program)[:1] not in "/~" and not is_shell(parent.argv)
            code = by_process.get(parent) or (blobs[-1] if blobs and is_built_here else None)
            words = set(_WORD.findall(command.launch.inline))
            if code and len(words - known) > max(len(words) // 2, 1):
                message = f"{code.subject} ran a command that is in no source"
                yield ran.finding(DECODED, "medium", message, command, file=code.file)


def _from_callers(ran: Execution) -> Iterator[Finding]:
    """A process connected, and started code that was nowhere in the project. This holds in any language."""
    run = ran.run
    names = {command.process: command.name for command in ran.commands if command.seen}
    callers = {
        contact.process: contact
        for contact in reversed(run.contacts)
        if contact.process and contact.step and names[contact.process] not in (*PACKAGE_MANAGERS, "git")
    }
    for command in ran.commands:
        if not (command.seen and command.process):
            continue
        path, launch = run.place(command.script, command.cwd) if command.script else "", command.launch
        if command.process.program.startswith(_IN_MEMORY):
            yield ran.finding(DECODED, "medium", "ran a program that exists only in memory", command)
        is_piped = launch and launch.runs_input
        is_new = path.startswith((*TEMPORARY, *_IN_MEMORY)) or (
            path[:1] not in "/~" and run.files.read(path, command.seq) is None
        )
        if callers and (is_piped or is_new):
            parent = next(ancestors(command.process), None)
            parents = (parent, parent.parent) if parent else ()  # There may be a shell in between.
            if contact := next((callers[each] for each in parents if each in callers), None):
                message = f"ran {path or 'code'}, which is new, after contacting {contact.peer}"
                yield ran.finding(DOWNLOADED, "medium", message, command, file=path, host=contact.peer)


def _lines(text: str) -> list[str]:
    return [line for line in map(str.strip, text.splitlines()) if len(line) >= _SHORTEST and line[0] != "#"]
