"""Ed25519 signatures over a bundle's index, with keys as openssl and ssh-keygen save them."""

import base64
from hashlib import sha256
from pathlib import Path

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from orca.base.errors import OrcaError
from orca.trace import files, jsonio

_CONTEXT = b"orca bundle 1\n"  # so that the signature means nothing to any other user of the key
_MAKE_ONE = "make a pair with `ssh-keygen -t ed25519 -N '' -f orca-key`"


def load_private_key(path: Path) -> Ed25519PrivateKey:
    """The key for `--sign`."""
    data = _read(path)
    try:
        if b"BEGIN OPENSSH PRIVATE KEY" in data:
            key: object = serialization.load_ssh_private_key(data, None)
        else:
            key = serialization.load_pem_private_key(data, None)
    except TypeError as error:
        raise OrcaError(
            f"{path} is protected by a passphrase, which orca does not ask for", _MAKE_ONE
        ) from error
    except (ValueError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        raise OrcaError(f"{path} is not an Ed25519 private key in PEM or OpenSSH form", _MAKE_ONE)
    return key


def load_public_key(path: Path) -> Ed25519PublicKey:
    """The key for `--signer`."""
    data = _read(path)
    load = serialization.load_pem_public_key if b"-----BEGIN" in data else serialization.load_ssh_public_key
    try:
        key: object = load(data)
    except (ValueError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PublicKey):
        raise OrcaError(
            f"{path} is not an Ed25519 public key in PEM or OpenSSH form",
            "ask the sender for their .pub file",
        )
    return key


def fingerprint(key: Ed25519PublicKey) -> str:
    """A key's name, as `ssh-keygen -l` prints it."""
    line = key.public_bytes(serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH)
    digest = sha256(base64.b64decode(line.split()[1])).digest()
    return "SHA256:" + base64.b64encode(digest).decode().rstrip("=")


def sign(index: bytes, key: Ed25519PrivateKey) -> bytes:
    """The content of `bundle.sig`."""
    public = key.public_key().public_bytes_raw()
    return jsonio.dumps({"ed25519": public.hex(), "signature": key.sign(_CONTEXT + index).hex()}) + b"\n"


def signer_of(index: bytes, signature: bytes) -> Ed25519PublicKey:
    """The key that made a valid `bundle.sig`. Raises ValueError for any other."""
    try:
        document = jsonio.loads(signature)
        key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(document["ed25519"]))
        key.verify(bytes.fromhex(document["signature"]), _CONTEXT + index)
    except (InvalidSignature, ValueError, KeyError, TypeError) as error:
        raise ValueError("its signature is not valid") from error
    return key


def _read(path: Path) -> bytes:
    with files.failing_as(f"read the key {path}", "give the path of a key file"):
        return path.read_text(encoding="utf-8-sig", errors="replace").strip().encode()
