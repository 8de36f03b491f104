"""The options, server and image that a fork ran with. --resume reuses a row only if they are unchanged."""

from contextlib import suppress
from dataclasses import asdict

from orca.base.errors import OrcaError
from orca.base.options import Options
from orca.compare.forks import fresh_agent
from orca.compare.jobs import Grid, Job, Row, Variant, fingerprint
from orca.permissions.defaults import rerun_options
from orca.redact.names import is_secret_name
from orca.replay.stored_run import StoredRun
from orca.run.fork import live_routes
from orca.run.option_checks import check_options
from orca.run.plan import Plan
from orca.run.record import routes_for
from orca.run.replay import plan_rerun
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
            if local:
                plan = plan_rerun(store, StoredRun.open(store.resolve(task.run)), options, lambda log: None)
                given = plan.options
                routes_for(given)  # a bad upstream is refused before any fork starts
            else:
                given = check_options(rerun_options(store.project, options, None), store.project)
            settings = _settings(given)
            for variant in grid.variants:
                changes = [] if variant == Variant.of_model(variant.name) else [asdict(variant)]
                server = _server(plan, Job(task, variant)) if local else None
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


def _server(plan: Plan, job: Job) -> object:
    """Where the job's calls go, by orca's settings and by its agent's."""
    assert plan.parent
    try:
        routes = live_routes(plan, fresh_agent(job, plan.parent))
        if job.variant.model is None:  # the agent chooses
            providers = (*routes.families.values(), *(routes.named[kind] for kind in routes.clouds))
            return [provider.url.partition("?")[0] for provider in providers]
        provider, own_name = routes.locate(job.variant.model)
    except OrcaError:  # the fork reports it
        return None
    return provider.url.partition("?")[0], provider.dialects, own_name
