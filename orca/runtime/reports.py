"""Validate and limit the reports from shims and hooks, since any process inside can send one."""

from typing import Any

import orjson

from orca.runtime.frames import MAX_PAYLOAD, Violation
from orca.runtime.spec import Host

MAX_REPORTS = 500_000
MAX_REPORT_BYTES = 1 << 30
MAX_DEPTH = 64

_SHAPES: dict[str, dict[str, tuple[type, ...]]] = {
    "shell.exec": {"id": (str,), "argv": (list,), "cwd": (str,)},
    "shell.result": {
        **dict.fromkeys(("id", "stdout", "stderr"), (str,)),
        **dict.fromkeys(("exit_code", "duration_ms", "stdout_bytes", "stderr_bytes"), (int,)),
        **dict.fromkeys(("merged", "truncated"), (bool,)),
        "signal": (str, type(None)),
    },
}


class ReportFilter:
    """Passes well-formed reports to the host, and warns once of the others."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._count = 0
        self._bytes = 0
        self._warned = False

    def count(self, size: int) -> None:
        """Count a report of this many bytes against the limits."""
        self._count += 1
        self._bytes += size
        if self._count > MAX_REPORTS:
            raise Violation(f"more than {MAX_REPORTS:,} reports")
        if self._bytes > MAX_REPORT_BYTES:
            raise Violation(f"more than {MAX_REPORT_BYTES >> 20:,} MiB of reports")

    def receive(self, line: bytes) -> None:
        """Take a REPORT frame's payload."""
        self.count(len(line))
        if report := _parse(line):
            self._host.reported(report)
        elif not self._warned:
            self._warned = True
            self._host.warned(
                f"dropped a report from the sandbox: malformed, or over {MAX_PAYLOAD >> 20} MiB"
            )


def _parse(line: bytes) -> dict[str, Any] | None:
    try:
        report = orjson.loads(line)
    except orjson.JSONDecodeError:
        return None
    if not isinstance(report, dict) or not isinstance(report.get("kind"), str) or _too_deep(report):
        return None
    shape = _SHAPES.get(report["kind"], {})
    if not all(name in report and type(report[name]) in types for name, types in shape.items()):
        return None
    if "argv" in shape and not (report["argv"] and all(isinstance(word, str) for word in report["argv"])):
        return None
    return report


def _too_deep(report: dict[str, Any]) -> bool:
    level: list[Any] = [report]
    for _ in range(MAX_DEPTH):
        children = (child for node in level for child in (node.values() if type(node) is dict else node))
        level = [child for child in children if type(child) in (dict, list)]
        if not level:
            return False
    return True
