"""Redacted values that are kept for the owner's replay, in the state folder and never in the run."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from orca.base.dirs import state_dir, write_private


def save(run_id: str, values: Mapping[str, str]) -> None:
    """Store the value of each placeholder, in place of those stored before."""
    write_private(_path(run_id), json.dumps(values, indent=2).encode())


def load(run_id: str) -> dict[str, str]:
    """The value of each placeholder. Ask only for a run that `grants.lookup` says is the user's own."""
    try:
        return dict(json.loads(_path(run_id).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def remove(run_id: str, texts: Sequence[str]) -> None:
    """Drop each value that holds one of these texts, or is part of one."""
    if values := load(run_id):
        gone = {
            name for name, value in values.items() if any(value in text or text in value for text in texts)
        }
        save(run_id, {name: value for name, value in values.items() if name not in gone})


def forget(run_id: str) -> None:
    """Drop all of a run's values."""
    _path(run_id).unlink(missing_ok=True)


def _path(run_id: str) -> Path:
    return state_dir() / "values" / f"{run_id}.json"
