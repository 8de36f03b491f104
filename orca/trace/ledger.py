"""`redactions.json`: which placeholders a trace holds, and where each first appears."""

from collections import Counter

from orca.redact.placeholder import PLACEHOLDER
from orca.redact.redactor import POLICY_VERSION
from orca.trace.jsonio import Json


class Ledger:
    """One record for each secret, however often the conversation resends it."""

    def __init__(self) -> None:
        self._records: dict[str, dict[str, Json]] = {}

    def enter(self, place: str, *texts: str) -> list[str]:
        """Count the placeholders in redacted `texts`. Returns the identifiers of those that are new."""
        found = {match[0]: match for text in texts for match in PLACEHOLDER.finditer(text)}
        new = []
        for placeholder, match in found.items():
            if placeholder not in self._records:
                new.append(f"{place}:{match['hash']}")
                record = {
                    "rule": match["kind"],
                    "identifier": new[-1],
                    "placeholder": placeholder,
                    "count": 0,
                }
                self._records[placeholder] = record
            self._records[placeholder]["count"] += 1
        return new

    def document(self) -> dict[str, Json]:
        """The content of `redactions.json`."""
        return {"policy_version": POLICY_VERSION, "records": list(self._records.values())}

    def summary(self) -> dict[str, Json]:
        """The manifest's `redaction`."""
        fired = Counter(record["rule"] for record in self._records.values())
        return {"policy_version": POLICY_VERSION, "rules_fired": dict(fired)}
