"""Real git, and folders described as dictionaries."""

import os
import subprocess
import zlib
from pathlib import Path

from orca.workspace.store.objects import object_id

PLAIN_GIT = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "XDG_CONFIG_HOME": os.devnull}


def git(folder, *arguments, stdin=None, check=True):
    done = subprocess.run(
        ["git", "-c", "protocol.file.allow=always", *map(os.fspath, arguments)],
        cwd=folder,
        env=os.environ | PLAIN_GIT,
        input=stdin,
        capture_output=True,
    )
    assert not check or done.returncode == 0, done.stderr
    return os.fsdecode(done.stdout)


def write(folder, files):
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def repository(folder, files=None):
    folder.mkdir(parents=True, exist_ok=True)
    git(folder, "init", "-q", "-b", "main")
    git(folder, "config", "user.name", "Test User")
    git(folder, "config", "user.email", "user@example.com")
    if files:
        commit(folder, files)
    return folder


def commit(folder, files, message="Add files"):
    write(folder, files)
    git(folder, "add", "-f", "--", *files)
    git(folder, "commit", "-qm", message)


def contents(folder):
    """Every file's content and every link's target."""
    found = {}
    for parent, folders, files in os.walk(folder):
        for path in (Path(parent, name) for name in folders + files):
            if path.is_symlink() or path.is_file():
                content = os.readlink(path) if path.is_symlink() else path.read_bytes()
                found[str(path.relative_to(folder))] = content
    return found


def paths(snapshotter, snapshot):
    return {path for path, _, _ in snapshotter.shadow.files(snapshot.tree)}


def assert_sound(store):
    """Git finds nothing wrong, and nothing that no ref reaches."""
    assert git(store, "--git-dir=.", "fsck", "--full", "--strict", "--unreachable") == ""


def loose(store, kind, data, *, claim=None, oid=None):
    oid = oid or object_id(kind, data)
    header = b"%s %d\0" % (kind.encode(), len(data) if claim is None else claim)
    write(store, {f"objects/{oid.hex()[:2]}/{oid.hex()[2:]}": zlib.compress(header + data)})
    return oid


def loose_tree(store, *entries):
    return loose(store, "tree", b"".join(b"%o %s\0%s" % entry for entry in entries))
