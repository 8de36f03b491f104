"""A team's policy: what a run is expected to touch, how much each rule weighs, and what is accepted."""

import tomllib
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from typing import Annotated, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    StringConstraints,
    ValidationError,
    model_validator,
)

from orca.audit.finding import RULES, Finding, Severity
from orca.base.errors import UsageError
from orca.base.globs import matcher, typed_globs
from orca.net.addresses import AddressError, HostPort, parse_host_port, parse_patterns

_PLAINLY = {
    "extra_forbidden": "there is no such key",
    "missing": "it is missing",
    "string_too_short": "it is empty",
    "model_type": "write it as a table",
}


def _rule(name: str) -> str:
    if name not in RULES:
        raise ValueError(f"there is no rule {name!r}; the rules are {', '.join(RULES)}")
    return name


def _host(text: str) -> str:
    try:
        return str(parse_patterns([text], "host")[0])
    except UsageError as error:
        raise ValueError(f"{error.message.removeprefix('host: ')}; {error.hint}") from None


def _path(text: str) -> str:
    try:
        return typed_globs([text], "path")[0]
    except UsageError as error:
        raise ValueError(error.message.removeprefix("path: ")) from None


_LOWER = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
_LISTED = BeforeValidator(lambda value: [value] if isinstance(value, str | dict) else value)
_Words = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
_Rule = Annotated[str, _LOWER, AfterValidator(_rule)]
_Host = Annotated[_Words, AfterValidator(_host)]
_Path = Annotated[_Words, AfterValidator(_path)]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, defer_build=True)


class Expected(_Table):
    """`[expect]`. Whatever lies outside a list is a finding. A list that is left out allows anything."""

    hosts: Annotated[list[_Host] | None, _LISTED] = None
    paths: Annotated[list[_Path] | None, _LISTED] = None
    commands: Annotated[list[_Words] | None, _LISTED] = None


class Acceptance(_Table):
    """An `[[accept]]`. It covers the findings of its rule whose evidence fits all that it names."""

    rule: _Rule
    reason: _Words
    file: _Path | None = None
    host: _Host | None = None
    command: _Words | None = None

    @model_validator(mode="after")
    def _is_narrow(self) -> Self:
        if not (self.file or self.host or self.command):
            raise ValueError("name a file, a host or a command; to lower a whole rule, use [severity]")
        return self

    def covers(self, finding: Finding) -> bool:
        """Whether it accepts this finding."""
        evidence = finding["evidence"]
        # The process comes first, since one call can start both the accepted program and another.
        command = evidence["process"]["command"] if "process" in evidence else None
        command = command or (evidence["call"]["text"] if "call" in evidence else None)
        return (
            finding["rule"] == self.rule
            and (not self.file or ("file" in evidence and matcher([self.file])(evidence["file"])))
            and (not self.host or covers_host([self.host], evidence.get("host", "")))
            and (not self.command or (command is not None and fnmatchcase(command, self.command)))
        )


class Policy(_Table):
    """A policy file. The empty one changes nothing."""

    expect: Expected = Expected.model_construct()
    severity: dict[_Rule, Annotated[Severity, _LOWER]] = {}
    accept: Annotated[list[Acceptance], _LISTED] = []

    def applied(self, findings: Iterable[Finding]) -> Iterator[Finding]:
        """Give each finding the policy's severity, and the reason if it is accepted."""
        for finding in (each.copy() for each in findings):
            finding["severity"] = self.severity.get(finding["rule"], finding["severity"])
            if reason := next((each.reason for each in self.accept if each.covers(finding)), None):
                finding["accepted"] = reason
            yield finding


def parse_policy(text: str, name: str) -> Policy:
    """Read a policy. A mistake is refused by name, since a rule that is silently dropped lets runs pass."""
    try:
        return Policy.model_validate(tomllib.loads(text))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f"{name} is not TOML: {error}", "mend it there") from None
    except ValidationError as error:
        # A typo also makes a key go missing, so an unknown key is named first.
        first = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
        where = (str(part + 1) if isinstance(part, int) else part for part in first["loc"] if part != "[key]")
        said = _PLAINLY.get(first["type"], first["msg"].removeprefix("Value error, "))
        hint = (
            "a policy has [expect] with hosts, paths and commands, [severity], "
            "and [[accept]] with rule, reason, file, host and command"
        )
        raise UsageError(f"{name}: {' '.join(where)}: {said}", hint) from None


def covers_host(patterns: Iterable[str], destination: str) -> bool:
    """Whether a `HOST` or `HOST:PORT` fits one of the patterns. One that cannot be read fits none."""
    try:
        peer: HostPort = parse_host_port(destination, 0)
    except AddressError:
        return False
    return any(pattern.covers(peer) for pattern in parse_patterns(patterns, "host"))
