"""The user's own settings for an agent: read on the host, and copied in without their secrets."""

import json
import re
import tomllib
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from orca.adapters.base import Launch
from orca.errors import OrcaError

Table = dict[str, Any]

_SECRET_NAME = re.compile(r"(key|token|secret|password|passwd|credentials?|authorization|headers)$", re.I)
_PLAIN = re.compile(r"\w[\w.+@/:\[\]-]{0,199}")


def read_table(path: Path | None, parse: Callable[[str], Any] | None = None) -> Table:
    """A settings file, as TOML or JSON by its name. One that is missing or empty has no settings."""
    if path is None or not path.is_file():
        return {}
    parse = parse or (tomllib.loads if path.suffix == ".toml" else json.loads)
    try:
        text = path.read_text("utf-8-sig")
        table = parse(text) if text.strip() else {}
    except (OSError, ValueError, RecursionError) as error:
        raise OrcaError(f"cannot read {path}: {error}", "mend the file, or move it away") from None
    if not isinstance(table, dict):
        raise OrcaError(f"{path} is not a table of settings", "mend the file, or move it away")
    return table


def section(table: Table, *names: Any) -> Table:
    """The table under these names, or an empty one."""
    for name in names:
        found = table.get(name) if isinstance(name, str) else None
        table = found if isinstance(found, dict) else {}
    return table


def without_secrets(table: Table, withheld: Collection[str] = ()) -> Table:
    """A copy less, at any depth, the `withheld` names and all text that is named or shaped like a secret."""
    if not table:
        return {}
    from orca.redact import Redactor

    redactor = Redactor()

    def is_secret(name: str, value: Any) -> bool:
        return isinstance(value, str) and bool(_SECRET_NAME.search(name) or redactor.text(value) != value)

    def clean(value: Any) -> Any:
        if isinstance(value, list):
            return [clean(item) for item in value if not is_secret("", item)]
        if isinstance(value, dict):
            kept = (name for name in value if name not in withheld and not is_secret(name, value[name]))
            return {name: clean(value[name]) for name in kept}
        return value

    return dict(clean(table))


def pin(launch: Launch, table: Table, *names: str) -> None:
    """Keep these settings with the recording, so that they hold in any replay, a stranger's too."""
    for name in names:
        if launch.replaying:
            table.pop(name, None)
            if _PLAIN.fullmatch(launch.facts.get(name, "")):
                table[name] = launch.facts[name]
        elif isinstance(table.get(name), str):
            launch.facts[name] = table[name]


def option(argv: list[str], *flags: str) -> str | None:
    """The value that the command line gives to one of these flags."""
    for word, following in zip(argv, [*argv[1:], None], strict=True):
        flag, equals, value = word.partition("=")
        if flag in flags:
            return value if equals else following
    return None


def require_upstream(launch: Launch, family: str, chosen: str) -> None:
    """The agent's settings name another server, so its calls must not go to the vendor unasked."""
    if not launch.replaying and family not in launch.redirected:
        hint = f"pass its URL as --upstream-{family}, with its key in {family.upper()}_API_KEY"
        raise OrcaError(f"{chosen}, and orca takes a model server only from its own flags and config", hint)
