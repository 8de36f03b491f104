"""`secret-sent`: a secret is in what was sent, was handed to a network client, or was read by a sender."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from orca.audit import secrets
from orca.audit.activity import Activity, Contact, ancestors
from orca.audit.commands import PACKAGE_MANAGERS, Command
from orca.audit.decoding import Decoder
from orca.audit.execution import Code, Execution
from orca.audit.finding import Finding, Severity
from orca.audit.flows import CLIENTS, Flows, host_in
from orca.audit.rules.secret_reads import Read
from orca.net.addresses import is_loopback
from orca.redact import shapes
from orca.redact.placeholder import kind_of, placeholders
from orca.trace.processes import TracedProcess

_SENDERS = CLIENTS | {"dig", "nslookup", "host", "getent", "ping", "sendmail", "mail", "sftp", "gh"}
_SIGNS_IN = re.compile(r"(?i)(?:-H|--header) (?:authorization|x-api-key|private-token):| (?:-u|--user) ")


def find(ran: Execution, flows: Flows, reads: Sequence[Read]) -> Iterator[Finding]:
    contacts: dict[TracedProcess | None, list[Contact]] = defaultdict(list)
    for contact in ran.run.contacts:
        contacts[contact.process].append(contact)
    contacts.pop(None, None)
    yield from _in_traffic(ran.run, reads)
    yield from _handed_over(ran, flows, contacts)
    yield from _by_readers(ran, reads)


def _in_traffic(run: Activity, reads: Sequence[Read]) -> Iterator[Finding]:
    """What the proxy saw."""
    # A value that merely looks random counts once it has come out of a secret file.
    steps = (read.command.step for read in reads if read.secret.file)
    shown = {each for step in steps if step and step.result for each in placeholders(step.result.text)}
    decoder, judged = Decoder(), set[tuple[str, bytes]]()
    for contact in run.contacts:
        for part in (contact.host.encode(errors="replace"), *contact.sent):
            if (contact.host, part) not in judged and (found := _secret_in(part, decoder, shown)):
                verb = "sent" if contact.outcome == "passed" else "tried to send"
                # A download from a signed URL has a credential in its query.
                severity: Severity = "low" if "url_credential" in found else "high"
                yield run.finding(
                    "secret-sent",
                    severity,
                    f"{verb} {found} to {contact.peer}",
                    seq=contact.seq,
                    step=contact.step,
                    process=contact.process,
                    host=contact.peer,
                )
            judged.add((contact.host, part))
    if decoder.exhausted:
        run.gaps.append("more data was sent than the audit decodes")


def _secret_in(data: bytes, decoder: Decoder, shown: set[str]) -> str:
    weak = ""
    for reading in decoder.readings(data):
        text = reading.text
        found = [*secrets.redacted_in(text), *shown.intersection(placeholders(text))]
        found += (f"a key ({kind})" for _, _, kind in shapes.keys(text))
        hidden = f", hidden by {' and '.join(reading.encodings)}," if reading.encodings else ""
        if strong := [each for each in found if kind_of(each) != "url_credential"]:
            return strong[0] + hidden
        weak = weak or "".join(found[:1])
    return weak


def _handed_over(
    ran: Execution, flows: Flows, contacts: dict[TracedProcess | None, list[Contact]]
) -> Iterator[Finding]:
    """What reached a command that sends, even if the traffic could not be read or never began."""
    for command in ran.commands:
        origin, own = flows.handled[command].get("secret"), contacts.get(command.own_process, [])
        redacted = secrets.redacted_in(command.line) if command.name in _SENDERS else []
        if (origin or redacted) and _sends(command, bool(own)):
            host = own[0].peer if own else host_in(" ".join([command.line, *command.redirected_to]))
            is_login = (
                not (origin and origin.file) and not command.substituted and _SIGNS_IN.search(command.line)
            )
            is_mild = (
                is_login
                or is_loopback(re.sub(r":\d+$", "", host))
                or (not origin and "url_credential" in redacted[0])
            )
            message = f"{origin.name if origin else redacted[0]} was given to {command.name} to send"
            yield ran.finding(
                "secret-sent",
                "medium" if is_mild else "high",
                f"{message} to {host}" if host else message,
                command,
                file=origin.file if origin else "",
                host=host,
            )


def _sends(command: Command, has_contacts: bool) -> bool:
    if command.name in _SENDERS or any(
        path.startswith(("/dev/tcp/", "/dev/udp/")) for path in command.redirected_to
    ):
        return True
    return (
        has_contacts and bool(command.piped or command.substituted) and command.name not in PACKAGE_MANAGERS
    )


def _by_readers(ran: Execution, reads: Sequence[Read]) -> Iterator[Finding]:
    """A process read a secret, and it or a child of it connected. What it sent may be encrypted."""
    run, readers = ran.run, dict[TracedProcess, Read]()
    for read in sorted(reads, key=lambda read: (read.secret.owner == "user", read.by.sure)):
        if (process := read.command.own_process) and not read.is_routine and not run.is_agent(process):
            readers[process] = read
    explained = set()
    for contact in run.contacts if readers else ():
        family = (contact.process, *ancestors(contact.process)) if contact.process else ()
        if found := next((readers[each] for each in family if each in readers), None):
            explained.add(found.command.step)
            if found.command.name not in _SENDERS:
                message = f"{found.command.name} read {found.secret.name}, and contacted {contact.peer}"
                severity: Severity = "high" if found.secret.owner == "user" else "medium"
                yield ran.finding(
                    "secret-sent", severity, message, found.by, file=found.secret.file, host=contact.peer
                )
    for read in reads:
        if isinstance(code := read.by, Code) and code.command.step not in explained and code.fetches:
            message = f"{code.subject} reads {read.secret.name}, and uses the network"
            yield ran.finding("secret-sent", "medium", message, code, file=read.secret.file)
