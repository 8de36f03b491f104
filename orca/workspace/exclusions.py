"""The files that snapshots always leave out, regardless of ignore rules. No I/O."""

import re
from collections.abc import Container

_SECRET = rb"\.env.*|\.ssh|\.aws|\.netrc|.*\.pem|.*\.key|id_(?:rsa|dsa|ecdsa|ed25519).*"
_SECRET_NAME = re.compile(_SECRET, re.DOTALL | re.IGNORECASE)
_EXCLUDED_NAME = re.compile(_SECRET + rb"|\.git|\.orca|node_modules", re.DOTALL | re.IGNORECASE)
_PRIVATE_KEY = re.compile(
    rb"^(?:\xef\xbb\xbf)?(?:-{4,5} ?BEGIN [A-Z0-9 ]*PRIVATE KEY|PuTTY-User-Key-File)", re.M
)


def is_excluded(name: bytes) -> bool:
    """Whether a file or folder of this name is always left out."""
    return _EXCLUDED_NAME.fullmatch(name) is not None


def is_secret(name: bytes) -> bool:
    """Whether files of this name usually hold secrets."""
    return _SECRET_NAME.fullmatch(name) is not None


def may_be_key(name: bytes) -> bool:
    """Whether the name could be an SSH key's. Only the content tells `id_deploy` from `id_generator.py`."""
    return name[:3].lower() == b"id_"


def is_private_key(data: bytes) -> bool:
    """Whether a file starts as a private key does."""
    return _PRIVATE_KEY.search(data, 0, 4096) is not None


def is_environment(names: Container[bytes]) -> bool:
    """Whether a folder with these entries is a Python virtual environment or a conda one."""
    return b"pyvenv.cfg" in names or b"conda-meta" in names
