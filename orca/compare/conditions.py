"""The options, server and image that a fork ran with. --resume reuses a row only if they are unchanged."""

from contextlib import suppress
from dataclasses import asdict

from orca.base.errors import OrcaError
from orca.base.options import Options
from orca.compare.jobs import Grid, Row, Variant, fingerprint
from orca.permissions import grants
from orca.permissions.defaults import rerun_options
from orca.providers.routes import Routes
from orca.redact.names import is_secret_name
from orca.run.option_checks import check_options
from orca.run.record import routes_for
from orca.runtime.images import id_of
from orca.runtime.spec import HOST_IMAGE
from orca.trace.store import Store

# Any other option is hashed only when it is set, so that a new option leaves saved rows valid.
_ALWAYS_HASHED = (
    *("sandbox", "image", "runtime", "mount", "env", "allow_host", "publish", "setup", "memory", "cpus"),
    *("pids", "disk", "timeout", "tls_intercept", "tls_hosts", "fs", "shell", "agent_spans", "mcp_config"),
    *("retrieval_store", "max_turns", "max_cost", "allow_hosted_tools", "allow_agent_auth"),
)


class Conditions:
    """A digest of the settings for each task and variant. Servers and the image count only when `local`."""

    def __init__(self, store: Store, grid: Grid, options: Options, *, local: bool = True) -> None:
        self._digests: dict[tuple[str, str], str] = {}
        self._image: str | None = None
        for task in grid.tasks:
            granted = grants.lookup(store.resolve(task.run)) if local else None
            given = check_options(rerun_options(store.project, options, granted), store.project)
            settings, routes = _settings(given), routes_for(given) if local else None
            for variant in grid.variants:
                changes = [] if variant == Variant.of_model(variant.name) else [asdict(variant)]
                server = routes and _server(routes, variant.model)
                self._digests[task.name, variant.name] = fingerprint([settings, server, *changes])
        if local and options.image not in (None, HOST_IMAGE):
            with suppress(OrcaError):  # the first fork reports the error
                self._image = id_of(str(options.image))

    def digest(self, row: Row) -> str:
        """The digest to save with a row."""
        return self._digests[row["task"], row["variant"]]

    def hold_for(self, row: Row, digest: object) -> bool:
        """Whether a saved row was made with the current settings and the current image id."""
        moved = self._image and row.get("image", self._image) != self._image
        return digest == self.digest(row) and not moved


def _settings(options: Options) -> dict[str, object]:
    """The options to hash. Secrets are left out: they get rotated, and their hash must not be stored."""
    variables = {name: "" if is_secret_name(name) else value for name, value in options.variables().items()}
    defaults = asdict(Options())
    own = {
        name: value
        for name, value in asdict(options).items()
        if not name.startswith("upstream_") and (name in _ALWAYS_HASHED or value not in ([], defaults[name]))
    }
    return own | {"env": variables}


def _server(routes: Routes, model: str | None) -> object:
    if model is None:  # the agent chooses
        return [provider.url.partition("?")[0] for provider in routes.families.values()]
    try:
        provider, own_name = routes.locate(model)
    except OrcaError:
        return None
    return provider.url.partition("?")[0], provider.dialects, own_name
