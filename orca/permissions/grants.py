"""Which runs are the user's own, and what the user granted to each.

A trace is data and grants nothing. The grants live in the state folder, out of any project's
reach, and hold only for the folder and the content that they were written for. A run without
a matching entry is a stranger's.
"""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

from orca.base.dirs import state_dir, write_private
from orca.base.options import CONTAINER_ONLY, Options
from orca.permissions import kept_values

Grants = dict[str, Any]
# Hosts, published ports and a fork's permissions are not kept: each run must be given them.
_KEPT = (
    *("image", "runtime", "mount", "env", "setup", "memory", "cpus", "pids", "disk"),
    *("mcp_config", "upstream_anthropic", "upstream_openai", "upstream_gemini"),
)
COVERED = (
    *("manifest.json", "events.jsonl", "bodies.zst", "redactions.json", "mcp-frames.jsonl"),
    *("workspace", "kept.json", "kept"),
)
"""All that orca reads in a run's folder, but for `blobs` and `fs`, whose content the events name by hash."""
_LEFT_BY_FINDER = (".DS_Store", "._")
_ADDED_BY_SEAL = ("ended_at", "counts", "redaction", "exit_code", "integrity")


def grants_of(options: Options) -> Grants:
    """The options to keep for later replays and forks. Writable mounts are kept as read-only."""
    kept = {name: value for name, value in asdict(options).items() if name in _KEPT and value}
    return kept | {"mount": [f"{text.rpartition(':')[0]}:ro" for text in options.mount]}


def filled_in(options: Options, stored: Mapping[str, Any]) -> Options:
    """Fill in what the flags left unset from grants or defaults. Lists add up, and flags come last."""
    merged = {}
    for field in fields(options):
        name, given = field.name, getattr(options, field.name)
        if name in stored and (options.sandbox or name not in CONTAINER_ONLY):
            if isinstance(stored[name], list):
                merged[name] = [*(item for item in stored[name] if item not in given), *given]
            elif given == field.default:
                merged[name] = stored[name]
    return replace(options, **merged)  # type: ignore[arg-type]


def remember(run_dir: Path, granted: Grants, *, sealed: bool = True) -> None:
    """Mark the run as the user's own. Until it is sealed, its growing files cannot be in the digest."""
    entry = {
        "dir": str(run_dir.resolve()),
        "sealed": sealed,
        "digest": _digest(run_dir, sealed),
        "granted": granted,
    }
    write_private(entry_path(run_dir.name), json.dumps(entry, indent=2).encode())


def lookup(run_dir: Path) -> Grants | None:
    """What was granted to this run, or None if it is a stranger's."""
    try:
        entry = json.loads(entry_path(run_dir.name).read_bytes())
        if entry["dir"] != str(run_dir.resolve()) or entry["digest"] != _digest(run_dir, entry["sealed"]):
            return None
        return {name: value for name, value in dict(entry["granted"]).items() if name in _KEPT}
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        return None


def forget(run_id: str) -> None:
    """Drop a run's entry, if it has one."""
    entry_path(run_id).unlink(missing_ok=True)
    kept_values.forget(run_id)


def entry_path(run_id: str) -> Path:
    """Where a run's entry is kept."""
    return state_dir() / "runs" / f"{run_id}.json"


def _digest(run_dir: Path, sealed: bool) -> str:
    hashes = _file_hashes(run_dir) if sealed else {b"manifest.json": _first_manifest_hash(run_dir)}
    return hashlib.sha256(b"".join(name + b"\0" + content for name, content in hashes.items())).hexdigest()


def _file_hashes(run_dir: Path) -> dict[bytes, bytes]:
    hashes = {}
    for path in sorted(path for top in COVERED for path in (run_dir / top, *(run_dir / top).rglob("*"))):
        if path.is_file() and not path.name.startswith(_LEFT_BY_FINDER):
            with path.open("rb") as file:
                hashes[bytes(path.relative_to(run_dir))] = hashlib.file_digest(file, "sha256").digest()
    return hashes


def _first_manifest_hash(run_dir: Path) -> bytes:
    """Hash the manifest as it was first written, since orca may be killed just after the seal."""
    manifest = dict(json.loads((run_dir / "manifest.json").read_bytes()))
    first = {key: value for key, value in manifest.items() if key not in _ADDED_BY_SEAL}
    first["adapter"] = dict(first["adapter"])
    first["adapter"].pop("harness_version", None)
    text = json.dumps(first, ensure_ascii=False, indent=2) + "\n"
    return hashlib.sha256(text.encode(errors="backslashreplace")).digest()
