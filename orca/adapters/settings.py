"""The user's own settings for an agent: read on the host, and copied in without their secrets."""

import json
import re
import tomllib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any, Literal

from orca.adapters.base import Launch
from orca.base.errors import OrcaError
from orca.redact.names import is_secret_name
from orca.redact.redactor import Redactor

Table = dict[str, Any]
Syntax = Literal["json", "json5", "toml", "yaml"]

_VENDOR = re.compile(r"https://(api\.(openai|anthropic)|generativelanguage\.googleapis)\.com(/|$)")


@dataclass(frozen=True, kw_only=True)
class Config:
    """An agent's settings file, copied into the fresh HOME. It can be used as an adapter's `prepare`."""

    path: str
    """The path in the fresh HOME. The user's file has the same name, in the adapter's settings folder."""
    syntax: Syntax = "json"
    withheld: tuple[str, ...] = ()
    """Keys to leave out at any depth, in addition to everything that looks like a secret."""
    missed: tuple[str, ...] = ()
    """Top-level keys to leave out with a warning, because they name programs or services on the host."""
    servers: Mapping[str, str] = field(default_factory=dict)
    """Settings that name a model server, each with its API family. They are left out too."""
    pinned: Mapping[str, type] = field(default_factory=dict)
    """The settings that affect a run, with their types. They are stored in the trace for replays."""
    forced: Table = field(default_factory=dict)

    def __call__(self, launch: Launch) -> None:
        """Copy the user's file."""
        self.write(launch, self.read(launch))

    def read(self, launch: Launch) -> Table:
        """The user's settings, secrets and all. A stranger's run has none."""
        return read_table(launch.settings_file(PurePosixPath(self.path).name), self.syntax)

    def write(self, launch: Launch, table: Table, **forced: Any) -> Table:
        """Write `table` without its secrets into the fresh HOME, as JSON, which is valid JSON5 and YAML."""
        for name, family in self.servers.items():
            url = launch.host_env.get(name) or section(table, "env").get(name) or table.get(name)
            if url and not _VENDOR.match(str(url)):
                require_upstream(launch, family, f"the agent's {name} names a model server")
        if not launch.replaying and (missed := [name for name in self.missed if table.get(name)]):
            what = f"the {' and '.join(missed)} of your ~/{self.path}"
            launch.left_out[what] = "put those that you need in the project's own settings"
        table = {name: value for name, value in table.items() if name not in self.missed}
        table = without_secrets(table, (*self.withheld, *self.servers))
        pin(launch, table, self.pinned)
        if table := merged(merged(table, self.forced), forced):
            launch.files[self.path] = json.dumps(table, default=str).encode()
        return table


def read_table(path: Path | None, syntax: Syntax | None = None) -> Table:
    """A settings file, by default TOML or JSON as its name says. A missing or empty one has no settings."""
    if path is None or not path.is_file():
        return {}
    try:
        text = path.read_text("utf-8-sig")
        table = _parse(text, syntax or ("toml" if path.suffix == ".toml" else "json")) if text.strip() else {}
    except (OSError, ValueError, RecursionError) as error:
        raise OrcaError(f"cannot read {path}: {error}", "mend the file, or move it away") from None
    if not isinstance(table, dict):
        raise OrcaError(f"{path} is not a table of settings", "mend the file, or move it away")
    return table


def _parse(text: str, syntax: Syntax) -> Any:
    if syntax == "toml":
        return tomllib.loads(text)
    if syntax == "json5":
        import json5

        return json5.loads(text)
    if syntax == "yaml":
        import yaml

        try:
            return yaml.safe_load(text) or {}
        except yaml.YAMLError as error:
            raise ValueError(" ".join(str(error).split())) from None
    return json.loads(text)


def merged(table: Table, over: Table) -> Table:
    """Merge `over` into a copy of `table`, recursively."""
    deeper = {
        name: merged(section(table, name), value) for name, value in over.items() if type(value) is dict
    }
    return table | over | deeper


def section(table: Table, *names: Any) -> Table:
    """The table under these names, or an empty one."""
    for name in names:
        found = table.get(name) if isinstance(name, str) else None
        table = found if isinstance(found, dict) else {}
    return table


def without_secrets(table: Table, withheld: Collection[str] = ()) -> Table:
    """Copy a table without the `withheld` keys and anything that looks like a secret, at any depth."""
    if not table:
        return {}
    redactor = Redactor()

    def is_secret(name: str, value: Any) -> bool:
        if is_secret_name(name):
            return isinstance(value, str | list | dict)
        return isinstance(value, str) and redactor.text(value) != value

    def clean(value: Any) -> Any:
        if isinstance(value, list):
            return [clean(item) for item in value if not is_secret("", item)]
        if isinstance(value, dict):
            kept = (name for name in value if name not in withheld and not is_secret(str(name), value[name]))
            return {name: clean(value[name]) for name in kept}
        return value

    return dict(clean(table))


def secret_variables(variables: Table, handled: tuple[str, ...] = ()) -> dict[str, str]:
    """For `Extras.left_out`: the variables that `without_secrets` drops, except those that orca handles."""
    dropped = variables.keys() - without_secrets(variables).keys()
    return {
        f"the variable {name} of your agent's settings": f"export it, and pass --env {name}"
        for name in sorted(dropped)
        if not name.startswith(handled)
    }


def pin(launch: Launch, table: Table, kinds: Mapping[str, type]) -> None:
    """When recording, store these settings in the trace. When replaying, apply the stored ones."""
    if not launch.replaying:
        if kept := {name: table[name] for name, kind in kinds.items() if isinstance(table.get(name), kind)}:
            launch.facts["settings"] = json.dumps(kept, default=str)
        return
    try:
        kept = dict(json.loads(launch.facts.get("settings", "{}")))
    except (ValueError, TypeError, RecursionError):
        raise OrcaError(
            "the agent's settings in the trace are damaged", "get a fresh copy of the run"
        ) from None
    for name, kind in kinds.items():
        table.pop(name, None)
        if isinstance(kept.get(name), kind):
            table[name] = kept[name]


def forward_provider(launch: Launch, name: str, url: object, variable: str, source: str) -> str | None:
    """`Launch.forward` for a URL in which the pattern `variable` stands for one of the user's variables.

    None if there is no URL, as when its variable is not set, or if a variable is secret.
    """
    url = str(url or "")
    if names := re.findall(variable, url):
        if secret := next(filter(is_secret_name, names), None):
            launch.warnings.append(f"{source} holds {secret}, which stays on the host, so it is not followed")
            return None
        is_set = all(map(launch.host_env.get, names))
        url = launch.keep(
            f"{name} server", is_set and re.sub(variable, lambda found: launch.host_env[found[1]], url)
        )
    return launch.forward(url, source) if url else None


def option(argv: list[str], *flags: str) -> str | None:
    """The value that the command line gives to one of these flags."""
    for word, following in zip(argv, [*argv[1:], None], strict=False):
        flag, equals, value = word.partition("=")
        if flag in flags:
            return value if equals else following
    return None


def require_upstream(launch: Launch, family: str, chosen: str) -> None:
    """Refuse to record if the agent is set to use another server, and orca would call the vendor."""
    if not launch.replaying and family not in launch.redirected:
        hint = f"pass its URL as --upstream-{family}, with its key in {family.upper()}_API_KEY"
        raise OrcaError(f"{chosen}, and orca takes a model server only from its own flags and config", hint)
