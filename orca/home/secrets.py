"""Keep credentials out of the copies of the user's hooks and plugins. No I/O.

Unlike the redactor, this never guesses from entropy: a script with a hash replaced would no longer work.
"""

import os
import re
from pathlib import PurePath
from typing import Any

from orca.redact import shapes
from orca.redact.names import is_secret_name
from orca.workspace.exclusions import is_private_key, is_secret

MASK = "left-out-by-orca"
_DATA = ("", ".json", ".yml", ".yaml", ".toml", ".txt", ".ini", ".conf", ".cfg")
_ASSIGNMENT = re.compile(
    r"""\b([\w-]{1,60})["']?[ \t]*[=:][ \t]*["']?(?:Bearer )?([\w+/=-]{16,})(?![\w(.\[])"""
)
_LITERAL = re.compile(r"[\w%.~+=/-]{6,}")


def is_credential_file(path: PurePath, data: bytes, *, by_stem: bool) -> bool:
    """Whether the whole file is a secret. With `by_stem`, so is `token.txt`, but not `check-tokens.sh`."""
    if is_secret(os.fsencode(path.name)) or is_private_key(data):
        return True
    named = path.name in (".npmrc", ".pypirc", "auth.json", ".credentials.json") or path.suffix == ".env"
    return named or (by_stem and path.suffix in _DATA and is_secret_name(path.stem) and data[:2] != b"#!")


def masked(text: str) -> str:
    """The text with each key, password in a URL and literal value of a secret's variable replaced."""
    values = {text[start:end] for start, end, _ in (*shapes.keys(text), *shapes.url_credentials(text))}
    for name, value in _ASSIGNMENT.findall(text):
        if is_secret_name(name) and re.search(r"\d", value) and not value.startswith("/"):
            values.add(value)
    for value in sorted(filter(_LITERAL.fullmatch, values), key=len, reverse=True):
        text = text.replace(value, MASK)
    return text


def masked_settings(value: Any) -> Any:
    """Settings with `masked` applied to each string."""
    if isinstance(value, dict):
        return {name: _masked_setting(name, item) for name, item in value.items()}
    if isinstance(value, list):
        return [masked_settings(item) for item in value]
    return masked(value) if isinstance(value, str) else value


def _masked_setting(name: str, value: Any) -> Any:
    is_literal = isinstance(value, str) and "$" not in value
    return MASK if is_literal and is_secret_name(name) else masked_settings(value)
