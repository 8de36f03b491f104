"""Where the proxy writes what happened, and its record of what it turned away."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from orca.net.addresses import HostPort

MAX_REPEATS = 50
"""Refusals written for one destination, so that a flood at one host cannot hide another."""
MAX_REFUSALS = 2000
MAX_TEXT = 500


class Journal(Protocol):
    """The run's trace, as the proxy sees it."""

    def event(
        self,
        type: str,
        actor: str,
        *,
        attrs: Mapping[str, Any] | None = None,
        causes: Sequence[int] = (),
        body: str | bytes | None = None,
    ) -> int:
        """Redact and append an event. Returns its seq."""

    def warn(self, message: str) -> None:
        """Tell the user."""


class Refusals:
    """Writes an event for each request that went nowhere, within bounds that a flood cannot pass."""

    def __init__(self, journal: Journal) -> None:
        self.blocked: list[str] = []
        """Each `host:port` that the policy refused, once."""
        self._journal = journal
        self._written: Counter[HostPort | None] = Counter()
        self._total = 0
        self._dropped = 0

    def refused(self, endpoint: HostPort | None, reason: str, **attrs: str) -> None:
        """The policy said no."""
        if self._write(endpoint, reason, attrs) and endpoint and str(endpoint) not in self.blocked:
            self.blocked.append(str(endpoint))

    def failed(self, endpoint: HostPort | None, reason: str, **attrs: str) -> None:
        """The request was malformed, or its origin could not be reached."""
        self._write(endpoint, reason, {**attrs, "failed": True})

    def _write(self, endpoint: HostPort | None, reason: str, extra: Mapping[str, Any]) -> bool:
        if self._total >= MAX_REFUSALS:
            self._drop()
            return False
        if self._written[endpoint] >= MAX_REPEATS:
            self._drop()
            return True
        self._total += 1
        self._written[endpoint] += 1
        attrs = {"intercepted": False, "blocked": True, "reason": reason, **extra}
        attrs = {name: _clipped(value) for name, value in attrs.items()}
        self._journal.event("net.request", "agent", attrs=(endpoint._asdict() if endpoint else {}) | attrs)
        return True

    def _drop(self) -> None:
        self._dropped += 1
        if str(self._dropped).rstrip("0") == "1":  # at 1, 10, 100 and so on
            attrs = {"rule": "refusals_not_written", "at_least": self._dropped}
            self._journal.event("note", "orca", attrs=attrs)


def _clipped(value: Any) -> Any:
    """Long text cut at a separator: half of a secret would get past the redactor."""
    if not isinstance(value, str) or len(value) <= MAX_TEXT:
        return value
    return value[: max(0, *(value.rfind(mark, 0, MAX_TEXT) for mark in " ?&"))] + "..."
