"""Get, set and list the user's default flags."""

from collections.abc import Sequence
from typing import Any, Literal, TypedDict

from orca.api.base import Base
from orca.base.options import Options


class Setting(TypedDict):
    """A default that holds in this project. The values of secret variables are hidden."""

    name: str
    value: Any
    scope: Literal["project", "global"]


class Configuring(Base):
    """`config`."""

    def config(self, name: str | None = None) -> list[Setting]:
        """The defaults that hold in this project, or only the one called `name`."""
        from orca.permissions import defaults

        stored, wanted = defaults.load_defaults(), name and defaults.setting_named(name)
        own = stored.get(str(self._store.project), {})
        return [
            Setting(
                name=defaults.flag_name(key),
                value=list(map(_without_secret, value)) if key == "env" else value,
                scope="project" if key in own else "global",
            )
            for key, value in sorted((stored.get(defaults.EVERY_PROJECT, {}) | own).items())
            if wanted in (None, key)
        ]

    def set_config(self, name: str, values: Sequence[str], *, every_project: bool = False) -> list[Setting]:
        """Make a flag a default. `values` are as typed, and none removes it. Returns what now holds."""
        from orca.permissions import defaults

        key = defaults.setting_named(name)
        value = self._usable(key, defaults.parse_setting(key, values)) if values else None
        defaults.save_default(
            defaults.EVERY_PROJECT if every_project else str(self._store.project), key, value
        )
        return self.config(name)

    def _usable(self, key: str, value: Any) -> Any:
        """Refuse a value that its flag would refuse, and make its paths absolute."""
        from orca.adapters import adapter_named
        from orca.base.globs import typed_globs
        from orca.run.option_checks import check_options
        from orca.run.record import routes_for

        if key == "agent":
            adapter_named(value)
        elif key == "ignore_changes":
            typed_globs(value, "--ignore-changes")
        else:
            given: dict[str, Any] = {"tls_intercept": True, key: value}
            if key == "env":  # a bare name need only be set when a run starts
                given[key] = [text if "=" in text else f"{text}=" for text in value]
            checked = check_options(Options(**given), self.cwd)
            if key.startswith("upstream_"):
                routes_for(checked)
            if key in ("mount", "mcp_config"):
                return getattr(checked, key)
        return value


def _without_secret(variable: str) -> str:
    from orca.redact.names import is_secret_name

    name, given, _ = variable.partition("=")
    return f"{name}=<hidden>" if given and is_secret_name(name) else variable
