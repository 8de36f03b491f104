"""A small run with real snapshots, and a way to call the command line in its project."""

import json
import os
import zipfile

from orca import cli
from orca.trace.reader import Trace
from orca.workspace.snapshot_store import SnapshotStore
from orca.workspace.snapshots import Snapshotter
from tests.trace.runs import finish, start, stream

NAME = 'Acme "Zürich" Bank'
"""Needs escapes in JSON, and no detector knows it."""
ABOUT = {"dialect": "anthropic", "path": "/v1/messages"}


def request(text, padding=0):
    return json.dumps(
        {"model": "m", "system": "." * padding, "messages": [{"role": "user", "content": text}]}
    )


def record(project, text=NAME, *, files=None, padding=0, **fields):
    """A run that has `text` in each kind of place. Returns the writer, with the run still open."""
    project.mkdir(exist_ok=True)
    for name, content in (files or {"customers.txt": f"first\n{text}\nlast\n"}).items():
        (project / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    writer = start(project, argv=["exec", "agent", f"Bill {text}"], **fields)
    snapshots = Snapshotter(project, writer.dir / "fs", cache=False)
    writer.append("fs.snapshot", "orca", turn=0, attrs={"tree": snapshots.take().tree})
    asked = writer.append(
        "model.request", "agent", turn=1, attrs=ABOUT, body=request(f"Bill {text}", padding)
    )
    writer.append("model.response", "model", turn=1, causes=[asked], body=stream("For ", text[:7], text[7:]))
    writer.append("tool.call", "model", turn=1, attrs={"name": "Write", "input": {"content": text}})
    writer.append("net.response", "orca", turn=1, body=b"\xff" + text.encode())
    (project / "done.txt").write_text("done\n")
    writer.append("fs.snapshot", "orca", turn=1, attrs={"tree": snapshots.take().tree})
    snapshots.close()
    return writer


def recorded(project, text=NAME, **options):
    return finish(record(project, text, **options))


def files_of(run, index=-1):
    shadow = SnapshotStore(run / "fs")
    return {path: shadow.blob(oid) for path, _, oid in shadow.files(Trace(run).trees()[index])}


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def members(path):
    with zipfile.ZipFile(path) as zip:
        return {name: zip.read(name) for name in zip.namelist()}


def write_zip(path, entries):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as zip:
        for name, content in entries.items():
            zip.writestr(name, content)
    return path


def command(project, capsys, *argv):
    """The exit code, stdout and stderr of one command line."""
    before = os.getcwd()
    os.chdir(project)
    try:
        return cli.run([str(word) for word in argv]), *capsys.readouterr()
    finally:
        os.chdir(before)
