"""The values in a project's `.env` files that are worth keeping out of a trace."""

import io
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from orca.redact.names import is_secret_name
from orca.workspace import nofollow
from orca.workspace.exclusions import is_template
from orca.workspace.store.objects import MIB

_MIN_LENGTH = 6
# Replacing one of these words wherever it occurs would wreck a trace, and hide nothing.
_COMMONPLACE = re.compile(
    r"password|secret|change.?me|example|default|postgres|development|production|testing"
    r"|disabled|enabled|required|optional|localhost|undefined",
    re.IGNORECASE,
)
_URL_PASSWORD = re.compile(r"://[^/\s:@]*:([^/\s]+)@")
_RANDOM = re.compile(r"(?<![A-Za-z0-9])(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z0-9]{20,}")


def secret_values(folder: Path, paths: Iterable[bytes]) -> list[str]:
    """The plausible secrets in those of `paths` that are `.env` files, other than templates."""
    values: list[str] = []
    for path in paths:
        if is_env_file(path):
            text = (nofollow.read_path(folder, path, MIB) or b"").decode("utf-8-sig", "replace")
            values += secrets_in(text)
    return list(dict.fromkeys(values))


def is_env_file(path: bytes) -> bool:
    name = path.rpartition(b"/")[2]
    return name.startswith(b".env") and not is_template(name)


def secrets_in(text: str) -> Iterator[str]:
    """The plausible secrets in the text of a `.env` file."""
    from dotenv.parser import parse_stream

    for binding in parse_stream(io.StringIO(text, newline=None)):
        yield from secrets_of(binding.key or "", binding.value or "")


def secrets_of(name: str, value: str) -> Iterator[str]:
    """What may be secret in the value of a variable, a header or a flag."""
    candidates = [value] if is_secret_name(name) or _RANDOM.search(value) else []
    for candidate in candidates + _URL_PASSWORD.findall(value):
        if len(candidate) >= _MIN_LENGTH and not _COMMONPLACE.fullmatch(candidate):
            yield candidate
