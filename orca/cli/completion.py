"""What the shell offers for an argument. Typer completes the commands and flags itself."""

from contextlib import suppress
from pathlib import Path

from orca.base.errors import OrcaError


def run_ids() -> list[str]:
    """The runs of this project, and none if its store cannot be read."""
    from orca.trace.store import Store

    with suppress(OrcaError):
        return ["last", *Store(Path()).run_ids()]
    return []


def agent_ids() -> list[str]:
    """The agents that `record` knows, and none if an adapter does not load."""
    from orca.adapters import all_adapters

    with suppress(OrcaError):
        return [name for adapter in all_adapters() for name in (adapter.id, *adapter.aliases)]
    return []


def recipe_names() -> list[str]:
    """The agents that `image build` can install."""
    from orca.runtime.recipes import known_agents

    return list(known_agents())
