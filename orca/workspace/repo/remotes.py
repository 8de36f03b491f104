"""A repository's remotes as they were when the run began, and the settings that route them through orca."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from orca.base.errors import UsageError
from orca.workspace.paths import part_inside
from orca.workspace.repo.hostgit import Setting
from orca.workspace.repo.repository import Repository

HELPER = "/opt/orca/python -I -S /opt/orca/sandbox/git_remote.py"
_NO_CREDENTIALS = "orca: git's credentials stay on the host; --allow-push REMOTE lets one remote use them"
_FOR_TRANSPORT = re.compile(
    r"(credential|http|ssh|protocol|safe|transfer|lfs)\..*|core\.(askpass|sshcommand|gitproxy)",
    re.DOTALL,
)
_OF_REMOTE = ("proxy", "proxyauthmethod", "receivepack", "uploadpack", "promisor")
# What an untrusted config may add: these run no program of its choice, and name no file.
_HARMLESS = re.compile(
    r"http\.(.*\.)?(extraheader|postbuffer|version)|credential\.(.*\.)?use(rname|httppath)"
    r"|remote\..*\.promisor"
)
_INSTALLED_HELPER = re.compile(r"[\w-]*")


@dataclass(frozen=True)
class Remote:
    """Each mapping leads from a URL as git in the sandbox has it to the real one, with its credentials."""

    name: str
    fetch_urls: dict[str, str]
    push_urls: dict[str, str]
    settings: list[Setting]
    """What the host's git needs to connect. The remote is named `granted` in them."""
    refused: list[str]
    """The settings of the repository's own that were left out of those."""
    repository: Repository

    def check_unwritable(self, writable: list[Path]) -> None:
        """Refuse a remote in which the agent could plant a hook, which a push would run on the host."""
        for path in (Path(url) for url in (*self.fetch_urls.values(), *self.push_urls.values())):
            if path.is_absolute() and any(
                not _is_outside(path, folder) or folder.resolve().is_relative_to(path.resolve())
                for folder in writable
            ):
                message = f"--allow-push {self.name}: the agent can write to {path}"
                raise UsageError(message, "drop --allow-push, which such a remote does not need, or :rw")


def remotes_of(
    on_host: list[Setting], inside: list[Setting], repository: Repository, workdir: Path
) -> dict[str, Remote]:
    """The remotes that lie outside `workdir`. One that lies inside is only files, which the agent has."""
    on_host, inside = ([each for each in settings if each.active] for settings in (on_host, inside))
    names = (found[1] for each in inside if (found := re.fullmatch(r"remote\.(.+)\.(push)?url", each.name)))
    remotes = {}
    for name in dict.fromkeys(names):
        fetch, push = (
            {
                seen: str(local_path(real, repository.top) or real)
                for seen, real in zip(_urls(inside, name, way), _urls(on_host, name, way), strict=False)
                if _is_outside(local_path(real, repository.top), workdir)
            }
            for way in ("fetch", "push")
        )
        if fetch or push:
            remotes[name] = Remote(name, fetch, push, *_transport(on_host, name), repository)
    return remotes


def routing(remotes: Iterable[Remote]) -> list[Setting]:
    """The settings that make git in the sandbox use orca's remote helper for these remotes."""
    routes = [Setting(f"remote.{remote.name}.vcs", "orca") for remote in remotes]
    if not routes:
        return []
    return [
        *routes,
        Setting("alias.remote-orca", f"!{HELPER}"),  # unlike a program, an alias needs nothing of PATH
        Setting("protocol.orca.allow", "always"),
        Setting("credential.helper", f'!echo "{_NO_CREDENTIALS}" >&2; :'),
    ]


def local_path(url: str, top: Path) -> Path | None:
    """The folder on this machine that `url` names, if it names one."""
    if url.startswith("file://"):
        return Path("/", unquote(url.removeprefix("file://").partition("/")[2]))
    return None if re.match(r"[^/]*:", url) else top / os.path.expanduser(url)


def _is_outside(path: Path | None, workdir: Path) -> bool:
    return path is None or part_inside(path / "HEAD", workdir) is None


def _urls(settings: list[Setting], name: str, way: str) -> list[str]:
    """The URLs that git uses to fetch or to push, after `insteadOf` and `pushInsteadOf`."""
    urls, push_urls = (
        [each.value for each in settings if each.name == f"remote.{name}.{key}"] for key in ("url", "pushurl")
    )
    for_push = [new for url in urls if (new := _rewritten(url, settings, "pushinsteadof"))]
    if way == "push" and for_push and not push_urls:
        return for_push
    chosen = urls[:1] if way == "fetch" else push_urls or urls
    return [_rewritten(url, settings, "insteadof") or url for url in chosen]


def _rewritten(url: str, settings: list[Setting], key: str) -> str | None:
    """`url` as the rule with the longest matching prefix rewrites it."""
    rules = (each for each in settings if each.name.startswith("url.") and each.name.endswith(f".{key}"))
    for rule in sorted(rules, key=lambda rule: -len(rule.value)):
        if url.startswith(rule.value):
            return rule.name.removeprefix("url.").removesuffix(f".{key}") + url.removeprefix(rule.value)
    return None


def _transport(settings: list[Setting], name: str) -> tuple[list[Setting], list[str]]:
    kept, refused = [], []
    own = {f"remote.{name}.{key}": f"remote.granted.{key}" for key in _OF_REMOTE}
    for setting in settings:
        if setting.name in own or _FOR_TRANSPORT.fullmatch(setting.name):
            is_helper = setting.name.startswith("credential.") and setting.name.endswith(".helper")
            installed = is_helper and _INSTALLED_HELPER.fullmatch(setting.value)
            if setting.from_user or installed or _HARMLESS.fullmatch(setting.name):
                kept.append(Setting(own.get(setting.name, setting.name), setting.value))
            elif setting.name == "lfs.url" or not setting.name.startswith("lfs."):
                refused.append(setting.name)
    return kept, refused
