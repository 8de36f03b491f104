"""Find the files in /etc that installed programs link to, such as the `conf` folder of Debian's Maven.

A walk of all of /usr takes seconds, so only the tops of likely installs are searched.
"""

import json
import os
import re
import stat
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from orca.base.dirs import cache_dir, write_private
from orca.redact import shapes
from orca.runtime.installs import in_system
from orca.runtime.mounts import within

ETC = "/etc"
_PREFIXES = (
    *("/usr/share", "/usr/lib", "/usr/lib64", "/usr/libexec", "/usr/lib/jvm"),
    *("/usr/local", "/usr/local/share", "/usr/local/lib", "/usr/local/libexec"),
)
_PROGRAM_FOLDERS = ("/usr/bin", "/usr/local/bin")
_ENTRIES_SEARCHED = 400
"""For each install, breadth first. Links to configuration are near the top."""
_MAX_FILE = 1 << 20

_ABOUT_THE_MACHINE = re.compile(
    r"(g?shadow|passwd|group|sub[ug]id)-?|sudoers.*|security|pam\.d|ssh|krb5.*|environment|machine-id"
    r"|hosts|hostname|resolv\.conf|fstab|crypttab|netplan|NetworkManager|wireguard|docker|kubernetes"
)
_SECRET_NAME = re.compile(
    r"private|passw|secret|credential|token|keystore|npmrc|netrc|^\.env|\.(key|pem|p12|pfx|jks|keytab)$", re.I
)
_COMMENT = re.compile(r"<!--.*?-->|^[ \t]*(?:#|;|// )[^\n]*", re.DOTALL | re.MULTILINE)
_SECRET_SETTING = re.compile(
    r"""(?:pass(?:word|wd|phrase)?|secret|token|(?:api|access|private)[_.-]?key|_auth)["']?[ \t]*"""
    r"""(?:[=:][ \t]*["']?[^\s"'$]|>\s*[^\s<$])|<httpHeaders>""",
    re.IGNORECASE,
)


class LinkedFiles:
    """The content of each such file that is safe to show, by its path.

    `installs` are more folders to search, and `shown` the parts of /etc that the sandbox has already.
    """

    def __init__(self, installs: Iterable[Path], shown: Iterable[str]) -> None:
        self.files: dict[str, bytes] = {}
        self.withheld: list[str] = []
        """The files that were left out because they hold a credential."""
        self._shown = list(shown)
        for target in _link_targets(sorted(map(str, installs))):
            if self._wanted(target):
                for path in (target, *(entry.path for entry in _entries(target))):
                    self._add(path)

    def _wanted(self, path: str) -> bool:
        return not any(within(path, shown) for shown in self._shown) and _is_public(path)

    def _add(self, path: str) -> None:
        real = os.path.realpath(path)
        if not (self._wanted(path) and _is_public(real)):
            return
        with suppress(OSError):
            status = os.stat(real)
            if stat.S_ISREG(status.st_mode) and status.st_size <= _MAX_FILE:
                content = Path(real).read_bytes()
                if holds_credential(content.decode(errors="replace")):
                    self.withheld.append(path)
                else:
                    self.files[path] = content


def holds_credential(text: str) -> bool:
    """Whether a config file has a key anywhere, or sets a password outside its comments."""
    settings = _COMMENT.sub("", text)
    return (
        any(shapes.keys(text))
        or any(shapes.url_credentials(settings))
        or bool(_SECRET_SETTING.search(settings))
    )


def _is_public(path: str) -> bool:
    """Whether every user may read the path, and its name suggests neither a secret nor this machine."""
    if not within(path, ETC):
        return in_system(path)
    parts = Path(path).relative_to(ETC).parts
    if not parts or _ABOUT_THE_MACHINE.fullmatch(parts[0]) or any(map(_SECRET_NAME.search, parts)):
        return False
    try:
        return all(os.stat(Path(ETC, *parts[: end + 1])).st_mode & stat.S_IROTH for end in range(len(parts)))
    except OSError:
        return False


def _link_targets(installs: list[str]) -> list[str]:
    """Search the system's installs and these. The result is cached until one of the top folders changes."""
    tops = (ETC, f"{ETC}/alternatives", *_PREFIXES, *_PROGRAM_FOLDERS, *installs)
    stamps = {top: os.stat(top).st_mtime_ns for top in tops if os.path.isdir(top)}
    cache = cache_dir() / "etc-links.json"
    with suppress(OSError, ValueError):
        then, targets = json.loads(cache.read_bytes())
        if then == stamps:
            return list(targets)
    folders = {*_named_in_etc(), *_behind_programs(), *installs}
    targets = sorted({target for folder in folders for target in _links_into_etc(folder)})
    with suppress(OSError):
        write_private(cache, json.dumps([stamps, targets]).encode())
    return list(targets)


def _named_in_etc() -> Iterator[str]:
    """Installs that have the name of a folder in /etc, as /usr/share/maven has."""
    names = {entry.name for entry in _listing(ETC) if entry.is_dir()}
    for prefix in _PREFIXES:
        for entry in _listing(prefix):
            if entry.name in names or (prefix.endswith("/jvm") and not entry.is_symlink()):
                yield entry.path


def _behind_programs() -> Iterator[str]:
    """Installs that the system's programs are links into, as /usr/bin/mvn is."""
    links = (entry.path for folder in _PROGRAM_FOLDERS for entry in _listing(folder) if entry.is_symlink())
    for link in links:
        if "/" in os.readlink(link):
            folder = os.path.dirname(os.path.realpath(link))
            if in_system(folder) and folder not in _PROGRAM_FOLDERS:
                yield folder.removesuffix("/bin")


def _links_into_etc(install: str) -> Iterator[str]:
    for entry in _entries(install):
        if entry.is_symlink():
            target = os.path.normpath(os.path.join(os.path.dirname(entry.path), os.readlink(entry.path)))
            if target.startswith(f"{ETC}/"):
                yield target


def _entries(top: str) -> Iterator[os.DirEntry[str]]:
    """The first entries below a folder, breadth first."""

    def walk() -> Iterator[os.DirEntry[str]]:
        pending = deque([top])
        while pending:
            for entry in _listing(pending.popleft()):
                yield entry
                if entry.is_dir(follow_symlinks=False):
                    pending.append(entry.path)

    return islice(walk(), _ENTRIES_SEARCHED)


def _listing(folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return list(entries)
    except OSError:
        return []
