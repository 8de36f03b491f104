"""Finishes what killed runs left undone. Every command and every method of `Orca` begins with it."""

from contextlib import suppress

from orca.base.errors import OrcaError
from orca.base.log import Log
from orca.home.bring_back import bring_back
from orca.home.patches import keep_patches
from orca.home.project_settings import hold_back
from orca.runtime.sweep import sweep_containers
from orca.workspace.recovery import Finisher, Notice, Notify, recover
from orca.workspace.stage import keep_checkout, land_git

FINISHERS: dict[str, Finisher] = {
    "git": land_git,
    "checkout": keep_checkout,
    "home": bring_back,
    "settings": hold_back,
    "patches": keep_patches,
}
"""What finishes each kind of recovery task."""


def recover_runs(notify: Notify) -> None:
    """Stop the containers of runs whose orca process has died, and bring back their work."""
    recover(FINISHERS, _stop_agents, notify)


def as_log(notice: Notice) -> Log:
    """The message that tells the user of a notice."""
    return Log("warn" if notice.warning else "info", f"workspace.{notice.rule}", notice.message)


def _stop_agents() -> None:
    with suppress(OrcaError):  # With no engine, no container runs.
        sweep_containers()
