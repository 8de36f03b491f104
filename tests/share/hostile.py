"""Bundles that an import must refuse."""

import hashlib
import json
import stat
import struct
import zipfile
import zlib

from tests.share.recorded import write_zip

RUN = "run_0123456789ab"
MANIFEST = {
    "schema_version": "0.3.0",
    "orca_version": "0.1.0",
    "run_id": RUN,
    "created_at": "2020-01-01T00:00:00Z",
    "adapter": {"id": "exec"},
    "argv": ["exec", "true"],
    "cwd": "/srv/project",
}


def event(**fields):
    base = {"seq": 0, "ts": "2020-01-01T00:00:00Z", "mono_us": 0, "turn": 0, "actor": "orca"}
    return json.dumps(base | {"type": "run.start"} | fields) + "\n"


def bundle(extra=None, *, outside=None, events=None, **manifest):
    """A bundle whose index is right, so that only the guard under test can refuse it."""
    run = {
        "manifest.json": json.dumps(MANIFEST | manifest),
        "events.jsonl": events or event(),
        **(extra or {}),
    }
    entries = {f"{RUN}/{name}": data for name, data in run.items()} | (outside or {})
    entries = {name: data.encode() if isinstance(data, str) else data for name, data in entries.items()}
    hashes = {name: hashlib.sha256(data).hexdigest() for name, data in entries.items()}
    return entries | {"bundle.json": json.dumps({"bundle": 1, "files": hashes})}


class Objects(dict):
    def add(self, kind, data, claimed=None):
        whole = b"%s %d\0%s" % (kind, claimed or len(data), data)
        oid = hashlib.sha1(whole).hexdigest()
        self[f"fs/objects/{oid[:2]}/{oid[2:]}"] = zlib.compress(whole)
        return bytes.fromhex(oid)

    def tree(self, mode, names, oid):
        return self.add(b"tree", b"".join(b"%s %s\0%s" % (mode, name, oid) for name in names))

    def bundle(self, root):
        return bundle(self, events=event(type="fs.snapshot", attrs={"tree": root.hex()}))


def one_file(name, claimed=None):
    objects = Objects()
    return objects.bundle(objects.tree(b"100644", [name], objects.add(b"blob", b"x", claimed)))


def git_bomb():
    objects, names = Objects(), [b"%d" % number for number in range(10)]
    tree = objects.tree(b"100644", names, objects.add(b"blob", b"x"))
    for _ in range(10):
        tree = objects.tree(b"40000", names, tree)
    return objects.bundle(tree)


def special(mode=stat.S_IFREG, method=zipfile.ZIP_DEFLATED):
    entry = zipfile.ZipInfo(f"{RUN}/redactions.json")
    entry.external_attr, entry.compress_type = (mode | 0o644) << 16, method
    return bundle() | {entry: "../../../canary"}


def patched(path, entries, offset, layout, value):
    """A zip file with one number changed in the first entry of its listing."""
    data = bytearray(write_zip(path, entries).read_bytes())
    struct.pack_into(layout, data, data.index(b"PK\1\2") + offset, value)
    return bytes(data)


def endless_listing():
    listing = (b"PK\1\2" + bytes(24) + struct.pack("<H", 1) + bytes(16) + b"x") * 400_000
    return listing + b"PK\5\6" + struct.pack("<4H2LH", 0, 0, 1, 1, len(listing), 0, 0)


def cases(folder):
    """By name: the archive's entries or bytes, and the words of its refusal."""
    blob = {"$blob": f"sha256:{'0' * 64}", "bytes": 2}
    zeros = {f"{RUN}/bodies.zst": bytes(20 << 20)}
    return {
        "control": (bundle(), None),
        "control with files": (one_file(b"a"), None),
        "dots": (bundle(outside={f"{RUN}/../../../../escaped": "x"}), "not a plain path"),
        "absolute": (bundle(outside={str(folder / "escaped"): "x"}), "not a plain path"),
        "backslash": (bundle(outside={"..\\escaped": "x"}), "not a plain path"),
        "two runs": (bundle(outside={"run_abcdef/manifest.json": "{}"}), "exactly one run"),
        "hook": (bundle({"fs/hooks/post-checkout": "x"}), "no place in a bundle"),
        "link": (special(stat.S_IFLNK), "link or a special file"),
        "pipe": (special(stat.S_IFIFO), "link or a special file"),
        "bzip2": (special(method=zipfile.ZIP_BZIP2), "other than deflate"),
        "zip bomb": (zeros, "expands to"),
        "lying size": (patched(folder / "draft", zeros, 24, "<L", 10), "not a whole zip"),
        "endless listing": (endless_listing(), "list of files"),
        "not a zip": (b"hello", "not a whole zip"),
        "empty": ({}, "exactly one run"),
        "newer": (bundle() | {"bundle.json": '{"bundle": 3}'}, "upgrade"),
        "json bomb": (bundle(events="[" + "[]," * 5_000_000 + "0]\n"), "JSON values"),
        "bad lines": (bundle(events="x\n" * 1_000_000), "bad lines"),
        "alternates": (bundle({"fs/objects/info/alternates": str(folder)}), "outside the run"),
        "commondir": (bundle({"fs/commondir": str(folder)}), "outside the run"),
        "git bomb": (git_bomb(), "snapshots cannot be used"),
        "huge object": (one_file(b"a", claimed=1 << 40), "snapshots cannot be used"),
        "tree escapes": (one_file(b".."), "snapshots cannot be used"),
        "tree plants .git": (one_file(b".GIT"), "snapshots cannot be used"),
        "false blob": (bundle({f"blobs/00/{'0' * 64}": '""'}, events=event(payload=blob)), "match its hash"),
        "workdir /": (bundle(cwd="/"), "its workdir"),
        "workdir /etc": (bundle(cwd="/etc/ssl"), "its workdir"),
        "workdir climbs": (bundle(cwd="/srv/../etc"), "its workdir"),
        "mounts": (bundle(mounts=[str(folder)]), "mounts"),
        "id is a path": (bundle(run_id="../../escaped"), "run_id"),
        "parent is a path": (bundle(parent_run=str(folder)), "parent_run"),
        "another's id": (bundle(run_id="run_abcdef"), "its manifest is that of"),
        "last for ever": (bundle(created_at="2999-01-01T00:00:00Z"), "dated 2999"),
    }


def save(path, content):
    path.write_bytes(content) if isinstance(content, bytes) else write_zip(path, content)
    return path
