"""What a run may mount, read, reach and spend.

`permissions_for` decides by whose run it is. All other code asks `Permissions` for the one right that it
needs. No field has a default, so a new right must be decided here for every kind of run.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from orca.base.mount import Mount
from orca.base.options import Options
from orca.permissions.grants import Grants

Mode = Literal["record", "replay", "fork", "revive"]
Network = Literal["none", "granted", "public"]

STRANGER_TIMEOUT = 3600.0
STRANGER_TURNS = 50
STRANGER_COST = 5.0


@dataclass(frozen=True, kw_only=True)
class Permissions:
    """The rights of one run."""

    # What it may mount.
    mounts: tuple[Mount, ...]
    project: Path | None
    """The project from which a rerun may take what snapshots leave out, such as dependencies."""
    user_programs: bool
    """The user's toolchains, and the program that the run's command names."""
    user_caches: bool
    """The user's package caches, which it can read and cannot change."""
    unconfined: bool
    """Running with a guard missing: in the real project, with no sandbox, or with a limit dropped."""

    # What it may read.
    variables: Mapping[str, str]
    secret_files: bool
    """The project's secret files and git-crypt keys, and dependencies that were not checked for such."""
    user_settings: bool
    """The user's agent settings, hooks, plugins, memory and MCP configs, and the variables that they name."""
    terminal: bool
    """Sending control sequences to the user's terminal."""
    recorded_choices: bool
    """Acting on the choices that the trace holds: a fork's model, hooked hosts and scrubbed text."""
    keeps_memory: bool
    """Resuming the user's earlier conversations, and saving its own conversations and the agent's memory."""
    keeps_grants: bool
    """Passing its grants on, so that the trace that it writes is the user's own too."""

    # What it may reach.
    network: Network
    """Nothing at all, the model and `hosts`, or the model and every public host."""
    hosts: tuple[str, ...]
    push_remotes: tuple[str, ...]
    """The project's git remotes that it may push to and fetch from, with the user's credentials."""
    named_providers: bool
    """Reaching one of the user's named providers by its address, without --model."""
    inference_only: bool
    """Whether the user's keys are kept to the paths that run a model."""
    hosted_tools: bool
    """Tools that the provider runs, such as web search. They are a way out of the sandbox."""
    agent_auth: bool
    """Sending a key of the agent's own to a model server."""

    # What it may spend.
    timeout: float | None
    max_turns: int | None
    max_cost: float | None
    unpriced_model: bool
    """Running on a model that has no price, although `max_cost` cannot hold for it."""
    free_retrieval: bool
    """Whether embedding and rerank calls are left out of `max_turns`."""


def permissions_for(
    mode: Mode, options: Options, grants: Grants | None, project: Path, *, decoys: bool = False
) -> Permissions:
    """The rights of a run in `project`. `grants` is None for a stranger's run, and empty for a recording.

    `options` are those that `check_options` returned, with the stored grants already filled in.
    """
    own, recording = grants is not None, mode == "record"
    max_turns, max_cost = (None, None) if recording else (options.max_turns, options.max_cost)
    network: Network = "public" if recording and own and not options.allow_host else "granted"
    mounts = (text.rpartition(":") for text in options.mount)
    return Permissions(
        mounts=tuple(Mount(Path(path), path, writable=access == "rw") for path, _, access in mounts),
        project=project if own else None,
        user_programs=own,
        user_caches=own,
        unconfined=own,
        variables=options.variables(),
        secret_files=own and not decoys,
        user_settings=own,
        terminal=own,
        recorded_choices=own,
        keeps_memory=own and recording,
        keeps_grants=own,
        network="none" if mode in ("replay", "revive") else network,
        hosts=tuple(options.allow_host),
        push_remotes=tuple(dict.fromkeys(options.allow_push)) if recording and own else (),
        named_providers=own,
        inference_only=not recording,
        hosted_tools=recording or options.allow_hosted_tools,
        agent_auth=recording or options.allow_agent_auth,
        timeout=options.timeout or (None if own else STRANGER_TIMEOUT),
        max_turns=max_turns or (None if own else STRANGER_TURNS),
        max_cost=max_cost if own or max_cost is not None else STRANGER_COST,
        unpriced_model=not own and max_cost is None,
        free_retrieval=own,
    )
