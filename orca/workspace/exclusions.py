"""The files that snapshots always leave out, regardless of ignore rules. No I/O."""

import re
from collections.abc import Callable, Container

_TEMPLATE = rb"\.env(?:\..*)?[._-](?:example|sample|template|dist)"
_TEMPLATE_NAME = re.compile(_TEMPLATE, re.DOTALL | re.IGNORECASE)
_SECRET = (
    rb"(?!%s\Z)" % _TEMPLATE + rb"\.env.*|\.ssh|\.aws|\.netrc|.*\.pem|.*\.key|id_(?:rsa|dsa|ecdsa|ed25519).*"
)
_SECRET_NAME = re.compile(_SECRET, re.DOTALL | re.IGNORECASE)
_EXCLUDED_NAME = re.compile(_SECRET + rb"|\.git|\.orca|node_modules", re.DOTALL | re.IGNORECASE)
# Projects commit harmless files of these names too. One that is ignored usually holds a credential.
_SECRET_IF_IGNORED = re.compile(
    rb"\.(npmrc|pypirc|pgpass|git-credentials|dev\.vars)|\.?(credentials|secrets?)(\.(json|toml|ya?ml))?"
    rb"|.+\.(env|p12|pfx|jks|keystore|tfvars|tfstate(\.backup)?)",
    re.DOTALL | re.IGNORECASE,
)
_IN_PACKAGE = re.compile(rb"(?:^|/)(?:node_modules|site-packages|vendor)/")
_PRIVATE_KEY = re.compile(
    rb"^(?:\xef\xbb\xbf)?(?:-{4,5} ?BEGIN [A-Z0-9 ]*PRIVATE KEY|PuTTY-User-Key-File)", re.M
)


def is_excluded(name: bytes) -> bool:
    """Whether a file or folder of this name is always left out."""
    return _EXCLUDED_NAME.fullmatch(name) is not None


def is_secret(name: bytes) -> bool:
    """Whether files of this name usually hold secrets."""
    return _SECRET_NAME.fullmatch(name) is not None


def is_template(name: bytes) -> bool:
    """Whether this is a template for a secret file, such as `.env.example`."""
    return _TEMPLATE_NAME.fullmatch(name) is not None


def is_secret_folder(name: bytes) -> bool:
    """Whether a folder of this name holds secrets."""
    return name.lower() in (b".ssh", b".aws", b".env", b".envs")


def holds_secret(path: bytes, read: Callable[[], bytes | None]) -> bool:
    """Whether an ignored file or a dependency's file is secret. `read` gives its content, if it is small.

    A `.pem` file of certificates is not secret: packages such as certifi cannot work without theirs.
    """
    name = path[path.rfind(b"/") + 1 :]
    if name.lower().endswith(b".pem"):
        data = read() or b""
        return b"PRIVATE KEY" in data or b"-----BEGIN " not in data
    if is_secret(name) or (may_be_key(name) and is_private_key(read() or b"")):
        return True
    return _SECRET_IF_IGNORED.fullmatch(name) is not None and not _IN_PACKAGE.search(path)


def may_be_key(name: bytes) -> bool:
    """Whether the name could be an SSH key's. Only the content tells `id_deploy` from `id_generator.py`."""
    return name[:3].lower() == b"id_"


def is_private_key(data: bytes) -> bool:
    """Whether a file starts as a private key does."""
    return _PRIVATE_KEY.search(data, 0, 4096) is not None


def is_environment(names: Container[bytes]) -> bool:
    """Whether a folder with these entries is a Python virtual environment or a conda one."""
    return b"pyvenv.cfg" in names or b"conda-meta" in names
