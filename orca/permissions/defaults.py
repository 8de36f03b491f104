"""The user's default flags, for one project or for all: what `orca config` reads and writes.

They lie in the user's config folder, because a file in a project must never grant anything.
"""

import json
from collections.abc import Sequence
from dataclasses import fields
from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_args, get_origin

from orca.base.dirs import config_dir, write_private
from orca.base.errors import OrcaError, UsageError
from orca.base.options import Options
from orca.permissions.grants import Grants, filled_in

Defaults = dict[str, Any]
"""Values by the name of their `Options` field."""

EVERY_PROJECT = "*"

_UPSTREAMS = ("upstream_anthropic", "upstream_openai", "upstream_gemini")
# The other defaults reach a rerun only through the grants of its recording, so it sees what that saw.
_FOR_OWN_RERUNS = (
    *_UPSTREAMS,
    *("allow_host", "timeout", "max_turns", "max_cost", "allow_hosted_tools", "allow_agent_auth"),
    "ignore_changes",
)
_NEVER = ("sandbox", "no_default", "fast")
_KINDS: dict[str, Any] = {
    field.name: list if get_origin(field.type) is Sequence else (get_args(field.type) or [field.type])[0]
    for field in fields(Options)
    if field.name not in _NEVER
} | {"agent": str, "ignore_changes": list}
_WANTED = {bool: "true or false", int: "a whole number", float: "a number", str: "one text", list: "a list"}


def defaults_path() -> Path:
    """Where the file is, whether or not it exists."""
    return config_dir() / "defaults.json"


def for_recording(project: Path, options: Options) -> Defaults:
    """The defaults that a recording in this project gets: all but those that `--no-default` names."""
    stored, unwanted = load_defaults(), set(map(setting_named, options.no_default))
    merged = stored.get(EVERY_PROJECT, {}) | stored.get(str(project), {})
    return {name: value for name, value in merged.items() if name not in unwanted}


def for_rerun(project: Path, options: Options, grants: Grants | None) -> Defaults:
    """The defaults that a replay or a fork gets. A stranger's gets only the user's model servers."""
    names = _UPSTREAMS if grants is None else _FOR_OWN_RERUNS
    return {name: value for name, value in for_recording(project, options).items() if name in names}


def rerun_options(project: Path, options: Options, grants: Grants | None) -> Options:
    """The options of a replay or a fork: the flags, then the recording's grants, then the defaults."""
    return filled_in(filled_in(options, grants or {}), for_rerun(project, options, grants))


def setting_named(text: str) -> str:
    """The setting that the user means by `allow-host`, `allow_host` or `--allow-host`."""
    name = text.strip().lstrip("-").replace("-", "_")
    if name in _KINDS:
        return name
    if name.removeprefix("no_") == "sandbox":
        raise UsageError("the sandbox cannot be switched off by default", "type --no-sandbox each time")
    close = get_close_matches(name, _KINDS, n=1)
    hint = (
        f"did you mean {flag_name(close[0])}?" if close else f"there are: {', '.join(map(flag_name, _KINDS))}"
    )
    raise UsageError(f"there is no setting {text}", hint)


def flag_name(name: str) -> str:
    """A setting's name as users see it: its flag without the dashes."""
    return name.replace("_", "-")


def parse_setting(name: str, words: Sequence[str]) -> Any:
    """A setting's value, from the words that the user typed for it."""
    kind = _KINDS[name]
    try:
        if kind is list:
            return [words[0], *words[1:]]
        (word,) = words
        return {"true": True, "false": False}[word.lower()] if kind is bool else kind(word)
    except (ValueError, LookupError):
        raise UsageError(f"{flag_name(name)} takes {_WANTED[kind]}") from None


def load_defaults() -> dict[str, Defaults]:
    """Each project's defaults, by its path. A broken file is an error, since it may hold limits."""
    path = defaults_path()
    try:
        stored = json.loads(path.read_bytes().strip() or b"{}")
        if not isinstance(stored, dict) or not all(isinstance(table, dict) for table in stored.values()):
            raise ValueError('it must map a project\'s path, or "*", to a table of settings')
        return {scope: _checked(table) for scope, table in stored.items()}
    except FileNotFoundError:
        return {}
    except (ValueError, UsageError) as error:
        raise OrcaError(f"cannot read {path}: {error}", "correct the file, or remove it") from None


def save_default(scope: str, name: str, value: Any) -> None:
    """Set one default of a project, or of `EVERY_PROJECT`. A value of None removes it."""
    stored = load_defaults()
    stored[scope] = stored.get(scope, {}) | {name: value}
    tables = {
        scope: {flag_name(name): value for name, value in table.items() if value is not None}
        for scope, table in stored.items()
    }
    text = json.dumps({scope: table for scope, table in tables.items() if table}, indent=2)
    write_private(defaults_path(), text.encode() + b"\n")


def _checked(table: dict[str, Any]) -> Defaults:
    defaults = {setting_named(name): value for name, value in table.items()}
    for name, value in defaults.items():
        kind = _KINDS[name]
        fits = type(value) is kind or (kind is float and type(value) is int)
        if not fits or (kind is list and not all(isinstance(item, str) for item in value)):
            raise ValueError(f"{flag_name(name)} takes {_WANTED[kind]}")
    return defaults
