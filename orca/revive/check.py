"""Hold what the agent's tools do now against what the log says that they did."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from orca.base.words import excerpt
from orca.logs.log import Step
from orca.match.bindings import Bindings
from orca.match.change import measure
from orca.match.values import Evidence, RecordedNumbers
from orca.redact.restoration import restore
from orca.revive.agents import Driver
from orca.revive.start import is_as_shown, sightings_in
from orca.trace.jsonio import strings
from orca.wire.model import ToolCall, ToolResult

Redact = Callable[[str], str]
"""A reason quotes excerpts. Their text is redacted first, since a secret that is cut is not recognised."""


class Reason(NamedTuple):
    """Why a revival is not faithful. `turn` is the new run's, and the turns before it hold."""

    turn: int
    text: str


class Check:
    """Compares each tool result, and each file that the log shows. It learns the values that changed."""

    def __init__(self, driver: Driver, steps: Sequence[Step], cwd: str) -> None:
        self.reasons: list[Reason] = []
        self.bindings = Bindings()
        self.first_sights: dict[bytes, str | None] = {}
        """The files that differed the first time that the log showed them, so perhaps from the start."""
        self.checked = 0
        self._driver, self._rules = driver, driver.rules
        self._logged = {result.id: result for step in steps for result in step.results}
        self._sightings = {id: (path, text) for step in steps for id, path, text in sightings_in(step, cwd)}
        self._numbers = RecordedNumbers.of((t for s in steps for c in s.calls for t in strings(c.input)), ())
        self._waiting: dict[str, tuple[ToolCall, int]] = {}
        self._seen: set[bytes] = set()

    def before(self, calls: Sequence[ToolCall], turn: int, folder: Path) -> None:
        """Expect the results of these calls, and look at the files that they are about to find."""
        self._waiting |= {call.id: (call, turn) for call in calls}
        touched: set[bytes] = set()
        is_settled = True
        for call in calls:
            if call.id not in self._sightings:
                is_settled = False  # it may change any file
                continue
            path, text = self._sightings[call.id]
            live = text and restore(text, self.bindings.live_of, self.bindings.cues).text
            if (
                is_settled
                and path not in touched
                and not any(is_as_shown(folder, path, t) for t in {text, live})
            ):
                self.first_sights |= {} if path in self._seen else {path: text}
                self.reasons.append(Reason(turn, f"{path.decode()} is not as the log shows it at this point"))
            touched.add(path)
        self._seen |= touched

    def results(self, results: Iterable[ToolResult], redact: Redact) -> None:
        """Compare those of a request's results that no earlier request held."""
        for live in results:
            if live.id in self._waiting and live.id in self._logged:
                self._compare(*self._waiting.pop(live.id), self._logged[live.id], live, redact)

    def finish(self, redact: Redact) -> None:
        """A call with nothing to compare may have done anything."""
        for call, turn in self._waiting.values():
            why = (
                "the agent never reported its result" if call.id in self._logged else "the log has no result"
            )
            self.reasons.append(Reason(turn, f"{_name(call, redact)} cannot be checked: {why}"))

    def _compare(
        self, call: ToolCall, turn: int, logged: ToolResult, live: ToolResult, redact: Redact
    ) -> None:
        self.checked += 1
        old, new = (
            "[error]\n" * each.is_error + self._driver.comparable(each.text) for each in (logged, live)
        )
        if old == new:
            return
        rules, command = self._rules, "\n".join(strings(call.input))
        masked = cache(lambda: "\n".join(rules.scan(line).text for line in rules.lines(old)))
        evidence = Evidence(
            command, cache(lambda: self._numbers.in_output(command, masked())), self.bindings.known
        )
        change = measure(old, new, rules, self.bindings, evidence)
        self.bindings.learn(change.pairs)
        if change.size:
            change = measure(redact(old), redact(new), rules, self.bindings, evidence)
            then, now = (
                f'"{text}"'.replace("\n", "\\n") if text else "nothing"
                for text in (change.recorded, change.live)
            )
            self.reasons.append(Reason(turn, f"{_name(call, redact)} gave {now}, where the log has {then}"))


def _name(call: ToolCall, redact: Redact) -> str:
    return f"{call.name} `{excerpt(redact(next(strings(call.input), '')), 80)}`"
