"""A bundle: a run's files under `<run_id>/`, an index of their hashes, and perhaps its signature."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from hashlib import file_digest, sha256
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from orca.share import signing
from orca.share.archive import MAX_LISTING, Archive
from orca.share.contents import is_kept_file, is_object_file, is_run_file
from orca.trace import files, jsonio
from orca.trace.layout import RUN_ID, SNAPSHOTS

INDEX = "bundle.json"
SIGNATURE = "bundle.sig"
PLAIN, COMPLETE = 1, 2
"""The versions of a bundle. Only a complete one holds kept files."""

_POINTS_OUTSIDE = re.compile(
    rf"{SNAPSHOTS}/(objects/info/(http-)?alternates|commondir|gitdir)", re.IGNORECASE
)


@dataclass(frozen=True)
class Seal:
    """A bundle's digest and its signer's fingerprint. A plain zip of a v0 run has neither."""

    digest: str | None = None
    signer: str | None = None


def seal(members: Mapping[str, Path], key: Ed25519PrivateKey | None) -> tuple[dict[str, bytes], Seal]:
    """Build the index of `members`, and its signature if there is a key."""
    hashes = {name: hash_file(path) for name, path in sorted(members.items())}
    version = COMPLETE if any(is_kept_file(name.partition("/")[2]) for name in members) else PLAIN
    index = jsonio.dumps({"bundle": version, "files": hashes}, indent=1) + b"\n"
    if key is None:
        return {INDEX: index}, Seal(_digest(index))
    signed = {INDEX: index, SIGNATURE: signing.sign(index, key)}
    return signed, Seal(_digest(index), signing.fingerprint(key.public_key()))


def unpack(archive: Archive, into: Path, expected: Ed25519PublicKey | None) -> tuple[Path, Seal]:
    """Check a bundle and write its run's folder under `into`. Raises ValueError."""
    names = [name for name in archive.names if name not in (INDEX, SIGNATURE)]
    index = archive.read(INDEX, MAX_LISTING) if INDEX in archive.names else None
    signer = _check_signature(archive, index, expected)
    hashes = None if index is None else _hashes(index, names)

    run_id = names[0].partition("/")[0] if names else ""
    if not RUN_ID.fullmatch(run_id) or not all(name.startswith(f"{run_id}/") for name in names):
        raise ValueError("it does not hold exactly one run folder")
    for name in names:
        inner = name.removeprefix(f"{run_id}/")
        if _POINTS_OUTSIDE.fullmatch(inner):
            raise ValueError(f"{inner} would point git at objects outside the run")
        if is_run_file(inner) or is_object_file(inner) or (hashes is not None and is_kept_file(inner)):
            digest = archive.extract(name, files.make_inside(into, name))
            if hashes is not None and hashes[name] != digest:
                raise ValueError(f"{inner} was changed after the bundle was made")
        elif hashes is not None:  # in a plain zip these are git's config and the like, which stay behind
            raise ValueError(f"{inner} has no place in a bundle")
    return into / run_id, Seal(None if index is None else _digest(index), signer)


def hash_file(path: Path) -> str:
    """A file's SHA-256."""
    with files.open_inside(path.parent, path.name) as file:
        return file_digest(file, "sha256").hexdigest()


def _check_signature(archive: Archive, index: bytes | None, expected: Ed25519PublicKey | None) -> str | None:
    if SIGNATURE not in archive.names:
        if expected is not None:
            raise ValueError("it is not signed")
        return None
    if index is None:
        raise ValueError(f"it has a signature but no {INDEX}")
    key = signing.signer_of(index, archive.read(SIGNATURE, 4096))
    if expected is not None and key != expected:
        raise ValueError(
            f"it is signed by {signing.fingerprint(key)}, not by {signing.fingerprint(expected)}"
        )
    return signing.fingerprint(key)


def _hashes(index: bytes, names: list[str]) -> dict[str, object]:
    document = jsonio.loads(index)
    version = document.get("bundle") if isinstance(document, dict) else None
    if isinstance(version, int) and version > COMPLETE:
        raise ValueError("it is in a newer format than this orca reads, so upgrade orca")
    if version not in (PLAIN, COMPLETE) or not isinstance(hashes := document.get("files"), dict):
        raise ValueError(f"{INDEX} is damaged")
    if odd := hashes.keys() ^ set(names):
        raise ValueError(f"{min(odd)[:100]!a} was added or removed after the bundle was made")
    return hashes


def _digest(index: bytes) -> str:
    return f"sha256:{sha256(index).hexdigest()}"
