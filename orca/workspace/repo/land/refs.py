"""Lands branches, tags, notes and stashes. Whatever is replaced or refused is kept under `refs/orca/`."""

from collections.abc import Container

from orca.base.words import count, some
from orca.workspace import nofollow
from orca.workspace.recovery import Notice
from orca.workspace.repo.gitdir import OBJECT_ID, Files, symbolic_target
from orca.workspace.repo.land.context import Landing, short
from orca.workspace.repo.land.hostrefs import LOG_ENTRY, NO_OBJECT
from orca.workspace.store.objects import Kind

STASH = b"refs/stash"

Stash = tuple[bytes, bytes]
"""A stash's commit, and the rest of its reflog line."""


def changed_refs(landing: Landing) -> dict[bytes, bytes | None]:
    """The new value of each ref that the agent changed, other than the stash. Deletions come first."""
    before, after = landing.refs_before, landing.refs_after
    changed: dict[bytes, bytes | None] = dict.fromkeys(sorted(before.keys() - after.keys()))
    for name, value in sorted(after.items()):
        if value == before.get(name):
            continue
        kind: Kind | None = "commit" if name.startswith(b"refs/heads/") else None
        if not symbolic_target(value) and (problem := landing.objects.problem(value, kind)):
            landing.left_behind.append(f"{short(name)} ({problem})")
        else:
            changed[name] = value
    changed.pop(STASH, None)
    return changed


def land_refs(
    landing: Landing, changed: dict[bytes, bytes | None], blocked: Container[bytes | None]
) -> list[bytes]:
    """Move each ref that the host has not moved and that is not `blocked`. Returns the others."""
    conflicts, moved, replaced = list[bytes](), list[bytes](), []
    for name, new in changed.items():
        old, current = landing.refs_before.get(name), landing.refs.get(name)
        if current == new or _is_included(landing, name, old, new, current):
            continue
        if current != old or name in blocked:
            conflicts.append(name)
            continue
        if old and OBJECT_ID.fullmatch(old) and not (new and landing.is_ancestor(old, new)):
            kept = landing.save(b"before-" + name, old)
            replaced.append(f"{short(name)} is kept as {kept}")
        log = new_log_lines(landing, landing.before, landing.after, name)
        (moved if landing.refs.swap(name, old, new, log) else conflicts).append(name)
    notify = landing.session.notify
    if replaced:
        notify(
            Notice("git_replaced", f"the agent deleted or rewrote refs; {', '.join(replaced[:5])}", {}, False)
        )
    if updated := [short(name) for name in moved if changed[name]]:
        notify(Notice("git_landed", f"the agent's work is on {some(updated, 5)}", {}, False))
    if substitutes := [short(name) for name in moved if name.startswith(b"refs/replace/") and changed[name]]:
        message = f"the agent added {some(substitutes)}, so git shows other objects in place of those"
        notify(Notice("git_substitutes", message))
    # The next fetch corrects a remote-tracking branch.
    return [name for name in conflicts if not name.startswith(b"refs/remotes/")]


def _is_included(
    landing: Landing, name: bytes, old: bytes | None, new: bytes | None, current: bytes | None
) -> bool:
    """Whether the agent added commits to a branch that the host has by now, as after a repeated landing."""
    if not (new and current) or current == old or name.startswith(b"refs/tags/"):
        return False
    return landing.is_ancestor(new, current) and not (old and landing.is_ancestor(new, old))


def new_log_lines(landing: Landing, before: Files, after: Files, name: bytes) -> list[bytes]:
    """The reflog lines that the agent added for a ref, less any that name an unsound object."""
    old, new = before.get(b"logs/" + name, b""), after.get(b"logs/" + name, b"")
    known = set() if new.startswith(old) else set(old.splitlines(keepends=True))
    return [
        entry[0]
        for entry in LOG_ENTRY.finditer(new.removeprefix(old))
        if entry[0] not in known
        and not any(oid != NO_OBJECT and landing.objects.problem(oid) for oid in entry.group(1, 2))
    ]


def new_stashes(landing: Landing) -> list[Stash]:
    """The stashes that the agent made and still had at the end, oldest first."""
    before, added = _private_stashes(landing, landing.before, landing.refs_before), []
    for stash in _private_stashes(landing, landing.after, landing.refs_after):
        if stash in before:
            before.remove(stash)
        elif problem := landing.objects.problem(stash[0], "commit"):
            landing.left_behind.append(f"a stash ({problem})")
        else:
            added.append(stash)
    return added


def land_stashes(landing: Landing, added: list[Stash]) -> None:
    """Push the agent's new stashes and drop those that it dropped. The user's new ones stay."""
    before = _private_stashes(landing, landing.before, landing.refs_before)
    after = _private_stashes(landing, landing.after, landing.refs_after)
    if before == after:
        return
    dropped = [stash for stash in before if stash not in after]
    kept = [landing.save(b"before-stash-%d" % number, oid) for number, (oid, _) in enumerate(dropped)]
    common, locks = landing.host.common, landing.session.locks
    with locks.hold(common, STASH) as ref:
        log = nofollow.read_path(common, b"logs/" + STASH) or b""
        current = _stashes(landing, log, None)
        if current == before:
            stashes = [stash for stash in after if stash in before or stash in added]
        else:
            stashes = [stash for stash in current if stash not in dropped]
            stashes += [stash for stash in added if stash not in stashes]
        previous = [NO_OBJECT, *(oid for oid, _ in stashes)]
        lines = (b"%s %s %s" % (old, *stash) for old, stash in zip(previous, stashes, strict=False))
        locks.write(common, b"logs/" + STASH, b"".join(lines) or None)
        if not stashes:
            landing.refs.unpack(STASH)
        ref.replace(stashes[-1][0] + b"\n" if stashes else None)
    if added:
        message = f"the agent added {count(len(added), 'change')} to `git stash list`"
        landing.session.notify(Notice("git_landed", message, {}, False))
    if kept:
        message = f"the stashes that the agent popped or dropped are kept as {some(kept)}"
        landing.session.notify(Notice("git_replaced", message, {}, False))


def _private_stashes(landing: Landing, files: Files, refs: dict[bytes, bytes]) -> list[Stash]:
    return _stashes(landing, files.get(b"logs/" + STASH, b""), refs.get(STASH))


def _stashes(landing: Landing, log: bytes, top: bytes | None) -> list[Stash]:
    stashes = [(entry[2], entry[3]) for entry in LOG_ENTRY.finditer(log)]
    if top and all(oid != top for oid, _ in stashes):
        stashes.append((top, b"orca <orca@localhost> 946684800 +0000\ta stash with no message\n"))
    return stashes
