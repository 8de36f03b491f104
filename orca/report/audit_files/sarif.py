"""Audits as a SARIF 2.1.0 log, which code scanning services and editors read."""

import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import quote

from orca.audit.finding import RULES, Finding, trail
from orca.base.text import printable
from orca.report.audit import Judgement, title_of
from orca.trace.layout import EVENTS
from orca.version import __version__

_INCOMPLETE = "audit-incomplete"
_RULES = RULES | {_INCOMPLETE: "Part of the run could not be seen, so findings may be missing."}
_LEVELS = {"high": "error", "medium": "warning", "low": "note"}
_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"

Json = dict[str, Any]


def sarif_log(audits: Sequence[Judgement]) -> Json:
    """All the audits go into one SARIF run, since services take few runs of one tool in an upload."""
    rules = [{"id": rule, "shortDescription": {"text": text}} for rule, text in _RULES.items()]
    run = {
        "tool": {"driver": {"name": "orca", "version": __version__, "rules": rules}},
        "invocations": [{"executionSuccessful": not any(audit["incomplete"] for audit in audits)}],
        "results": [result for audit in audits for result in _results(audit)],
    }
    return {"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}


def _results(audit: Judgement) -> Iterator[Json]:
    for reason in audit["incomplete"]:
        yield _result(audit, Finding(rule=_INCOMPLETE, severity="high", seq=0, message=reason, evidence={}))
    for finding in audit["findings"]:
        yield _result(audit, finding)


def _result(audit: Judgement, finding: Finding) -> Json:
    lines = [
        f"{title_of(audit)}: {finding['message']}",
        *(f"{name}: {text}" for name, text in trail(finding)),
    ]
    # Each experiment has a new id, and an alert must outlast it.
    name = audit.get("source", audit["runId"])
    identity = json.dumps([name, finding["rule"], finding["seq"], finding["message"]])
    accepted = [finding["accepted"]] if "accepted" in finding else []
    return {
        "ruleId": finding["rule"],
        "ruleIndex": list(_RULES).index(finding["rule"]),
        "level": _LEVELS[finding["severity"]],
        "message": {"text": "\n".join(map(_plain, lines))},
        "locations": [{"physicalLocation": _location(audit, finding)}],
        "partialFingerprints": {"orcaFinding/v1": hashlib.sha256(identity.encode()).hexdigest()},
        "suppressions": [
            {"kind": "external", "status": "accepted", "justification": printable(each)} for each in accepted
        ],
        "properties": {
            "runId": printable(audit["runId"]),
            "seq": finding["seq"],
            "severity": finding["severity"],
        },
    }


def _location(audit: Judgement, finding: Finding) -> Json:
    """The file, if it lies in the workdir. Otherwise the event's line in the trace."""
    path, line = finding["evidence"].get("file", ""), 1
    if path.startswith("~") or {"", ".", ".."} & set(path.split("/")):
        folder = f".orca/runs/{audit['runId'].rpartition('/')[2]}"
        path, line = f"{folder}/{EVENTS}", max(finding["seq"], 0) + 1
    return {
        "artifactLocation": {"uri": quote(path, errors="backslashreplace")},
        "region": {"startLine": line},
    }


def _plain(text: str) -> str:
    """Escape what SARIF gives a meaning in a message: `[text](link)` and `{0}`."""
    text = re.sub(r"\\+[\[\]]?|[\[\]]", _escaped, printable(text))
    return text.replace("{", "{{").replace("}", "}}")


def _escaped(found: re.Match[str]) -> str:
    return found[0] if found[0].endswith("\\") else "".join(f"\\{character}" for character in found[0])
