"""Hold back an agent's changes to the project's files that make Claude Code or Codex run programs.

Those files are in the real project, so a hook that the agent adds would run on the host the next time that
the user starts an agent there. After the run the old file is put back, and the new one waits in `.orca/held`.
"""

import json
import os
import re
import shlex
import stat
from contextlib import suppress
from pathlib import Path
from typing import Any

from orca.workspace import nofollow
from orca.workspace.recovery import Notice, Notify, Task
from orca.workspace.scratch import subfolder

TASK = "settings"
_TOPS = (b".claude", b".codex", b".mcp.json")
_CLAUDE_SETTINGS = (b".claude/settings.json", b".claude/settings.local.json")
_SETTINGS = (*_CLAUDE_SETTINGS, b".codex/config.toml", b".codex/hooks.json", b".mcp.json")
_FOLDERS = (b".claude/hooks/", b".codex/hooks/", b".codex/rules/")
_SKIPPED = (b"worktrees", b"node_modules", b"__pycache__", b".venv")
_HARMLESS = (
    *("$schema", "model", "effortLevel", "alwaysThinkingEnabled", "outputStyle", "language", "attribution"),
    *("includeCoAuthoredBy", "spinnerTipsEnabled", "prefersReducedMotion", "disabledMcpjsonServers"),
)
_RULES = ("allow", "ask", "deny")
"""The permission rules that Claude Code saves when the user answers "don't ask again"."""
_FRONT_MATTER = re.compile(rb"\A(?:\xef\xbb\xbf)?\s*---(.*?)^---", re.DOTALL | re.MULTILINE)
_BEFORE = "project-settings"

Contents = dict[bytes, tuple[bool, bytes | None]]
"""By path: whether it is a link, and its target or content."""


def guard_project(project: Path, scratch: Path, run_id: str) -> Task:
    """Copy the files as they are now, and register the task that compares them afterwards."""
    before, source = subfolder(scratch, _BEFORE), _copy_of_running_run(project, scratch) or project
    for path in _guarded(source, _settings_text(source), every_markdown=True):
        nofollow.copy_path(source, before, path)
    (before / "project").write_bytes(bytes(project))
    return Task.register(scratch, TASK, {"project": str(project), "before": str(before), "run": run_id})


def hold_back(facts: dict[str, Any], notify: Notify) -> None:
    """Finish the task that `guard_project` registered."""
    project, copy = Path(facts["project"]), Path(facts["before"])
    if project.is_dir():
        named = _settings_text(copy)
        before, after = _guarded(copy, named), _guarded(project, named)
        # Sorted, so that a link in a folder's place is gone before the folder's files are put back.
        changed = sorted(path for path in {*before, *after} if before.get(path) != after.get(path))
        for path in changed:
            name = os.fsdecode(path)
            if path in _CLAUDE_SETTINGS and _acting_part(before.get(path)) == _acting_part(after.get(path)):
                message = f"{name} changed during the run: its permission rules or its preferences"
                notify(Notice("project_settings", message, warning=False))
            else:
                notify(Notice("held_back", _restore(project, copy, path, facts["run"])))
    (copy / "project").unlink(missing_ok=True)


def _restore(project: Path, copy: Path, path: bytes, run_id: str) -> str:
    """Move the new file aside, which needs no free space, and then copy the old one back."""
    held, name = os.fsencode(f".orca/held/{run_id}/") + path, os.fsdecode(path)
    with (
        suppress(FileNotFoundError, NotADirectoryError),
        nofollow.opened(project, os.path.dirname(path)) as source,
    ):
        os.lstat(os.path.basename(path), dir_fd=source)
        with nofollow.opened(project, os.path.dirname(held), create=True) as target:
            last = os.path.basename(path)
            if last in nofollow.listing(
                target
            ):  # this is a second try, and `source` has half of the old file
                nofollow.remove(source, last)
            else:
                os.rename(last, last, src_dir_fd=source, dst_dir_fd=target)
    if os.path.lexists(old := copy / name) and (old.is_symlink() or not old.is_dir()):
        nofollow.copy_path(copy, project, path)
    aside = os.fsdecode(held)
    accept = shlex.join(["mv", aside, name] if os.path.lexists(project / aside) else ["rm", name])
    return f"{name} can run programs on the host, so its change was held back; read it, then accept: {accept}"


def _copy_of_running_run(project: Path, scratch: Path) -> Path | None:
    """While another run is under way, the project may hold what that run's agent has written."""
    for marker in scratch.parent.glob(f"*/{_BEFORE}/project"):
        with suppress(OSError):
            if marker.read_bytes() == bytes(project):
                return marker.parent
    return None


def _settings_text(root: Path) -> bytes:
    return b"\n".join(nofollow.read_path(root, path) or b"" for path in _SETTINGS)


def _guarded(root: Path, settings: bytes, every_markdown: bool = False) -> Contents:
    """The settings files, the hooks, the files that `settings` names, and every link among them.

    A Markdown file counts only if it declares hooks. Any may come to, so `every_markdown` is for the copy.
    """
    found: Contents = {}
    with nofollow.opened(root) as top:
        for prefix, folder, names in nofollow.walk(top):
            for name, is_folder in list(names.items()):
                path = prefix + name
                if name in _SKIPPED if prefix else name.lower() not in _TOPS:
                    del names[name]
                elif not is_folder and stat.S_ISLNK(os.lstat(name, dir_fd=folder).st_mode):
                    found[path] = True, os.readlink(name, dir_fd=folder)
                elif not is_folder and (
                    _runs_programs(folder, path, settings) or (every_markdown and name.endswith(b".md"))
                ):
                    found[path] = False, nofollow.read_path(folder, name)
    return found


def _runs_programs(folder: int, path: bytes, settings: bytes) -> bool:
    lower = path.lower()  # the file system may ignore case
    if lower.endswith(b".md"):
        header = _FRONT_MATTER.match(nofollow.read_path(folder, os.path.basename(path)) or b"")
        return bool(header and re.search(rb"""\b(?:hooks|mcpServers)["']?\s*:""", header[1]))
    if lower.endswith((b".log", b".jsonl")):  # a hook's own output
        return False
    return lower in _SETTINGS or lower.startswith(_FOLDERS) or path in settings


def _acting_part(content: tuple[bool, bytes | None] | None) -> object:
    """A settings file, less the settings that start no program."""
    try:
        is_link, data = content or (False, b"{}")
        table = json.loads(b"" if is_link else data or b"")
        permissions = {k: v for k, v in table.pop("permissions", {}).items() if k not in _RULES}
        return {name: value for name, value in table.items() if name not in _HARMLESS}, permissions
    except (ValueError, TypeError, AttributeError, RecursionError):
        return content
