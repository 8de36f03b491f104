"""Asks the host's own git for its settings. `git config` runs no program, whatever the settings say."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from orca.workspace import nofollow
from orca.workspace.paths import part_inside
from orca.workspace.repo.repository import Repository, Unusable

_TIMEOUT = 10.0
_KEPT_VARIABLES = ("GIT_CONFIG_", "GIT_SSH", "GIT_SSL_", "GIT_ASKPASS", "GIT_PROXY_", "GIT_EXEC_PATH")
_ON_BRANCH = "includeif.onbranch:"


@dataclass(frozen=True)
class Setting:
    """One line of git's config. Its name is `section.key` or `section.subsection.key`."""

    name: str
    value: str
    from_user: bool = True
    """Whether it is from the system's or the user's config. A repository's own config is untrusted."""
    origin: Path | None = None
    branch: str | None = None
    """The pattern of the `includeIf "onbranch:…"` that it depends on."""
    active: bool = True
    """Whether it holds on the present branch."""

    @property
    def included(self) -> Path | None:
        """The file that this setting includes, if it is an `include` or an `includeIf`."""
        if self.origin and self.name.startswith(("include.", "includeif.")) and self.name.endswith(".path"):
            return self.origin.parent / os.path.expanduser(self.value)
        return None


class HostGit:
    """The git program on the host, and an environment in which it runs nothing from `workdir`."""

    def __init__(self, workdir: Path) -> None:
        folders = filter(os.path.isabs, os.get_exec_path())
        path = os.pathsep.join(
            folder for folder in folders if part_inside(Path(folder, "git"), workdir) is None
        )
        self.program = shutil.which("git", path=path)
        self.env = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("GIT_") or name.startswith(_KEPT_VARIABLES)
        } | {"PATH": path}

    def settings(self, repository: Repository | None) -> list[Setting]:
        """The settings that git has in `repository`, or outside any, in the order in which it reads them."""
        if self.program is None:
            return []
        return list(self._with_other_branches(self._list(repository), repository))

    def still_in_origin(self, settings: list[Setting], folder: Path) -> list[Setting]:
        """Those of `settings` that come from a file in `folder`.

        Each included file is read again without following links, as an agent may swap one in at any time.
        """
        found: set[tuple[Path | None, str, str]] = set()
        for origin in {setting.origin for setting in settings if setting.origin}:
            if (real := Path(os.path.realpath(origin))).is_relative_to(folder):
                text = nofollow.read_path(folder, bytes(real.relative_to(folder))) or b""
                again = self._list(None, "--file", "-", "--no-includes", stdin=text)
                found |= {(origin, setting.name, setting.value) for setting in again}
        return [setting for setting in settings if (setting.origin, setting.name, setting.value) in found]

    def _with_other_branches(
        self, settings: list[Setting], repository: Repository | None
    ) -> Iterator[Setting]:
        """Add what `onbranch` includes hold, with their condition, since the agent may switch branches."""
        rest = settings[::-1]
        while rest:
            yield (setting := rest.pop())
            if setting.name.startswith(_ON_BRANCH) and (file := setting.included) and os.path.isfile(file):
                branch = setting.name.removeprefix(_ON_BRANCH).removesuffix(".path")
                for each in self._list(repository, "--includes", "--file", str(file)):
                    each = replace(each, from_user=setting.from_user)
                    if active := rest[-1:] == [each]:
                        rest.pop()
                    yield replace(each, branch=branch, active=active)

    def _list(self, repository: Repository | None, *options: str, stdin: bytes = b"") -> list[Setting]:
        cwd, gitdir = (repository.top, repository.gitdir) if repository else (Path("/"), Path(os.devnull))
        # From a relative path git also matches `gitdir:` conditions against $PWD, which may hold a link.
        where = ".git" if gitdir == cwd / ".git" else gitdir
        command = [str(self.program), f"--git-dir={where}", "config", *options]
        command += ["--list", "-z", "--show-scope", "--show-origin"]
        try:
            done = subprocess.run(
                command, cwd=cwd, env=self.env, input=stdin, capture_output=True, timeout=_TIMEOUT
            )
        except subprocess.TimeoutExpired:
            raise Unusable("git did not finish reading its config; look at what that includes") from None
        if done.returncode:
            said = os.fsdecode(done.stderr).strip().partition("\n")[0]
            raise Unusable(f"git cannot read its config: {said}")
        fields, settings = iter(os.fsdecode(done.stdout).split("\0")[:-1]), []
        for scope, origin, line in zip(fields, fields, fields, strict=True):
            name, has_value, value = line.partition("\n")
            file = cwd / origin.removeprefix("file:") if origin.startswith("file:") else None
            from_user = scope not in ("local", "worktree")
            settings.append(Setting(name, value if has_value else "true", from_user, file))
        return settings


def last_value(settings: list[Setting], name: str) -> str | None:
    """The value that git uses for a setting that takes only one."""
    return next((each.value for each in reversed(settings) if each.name == name and each.active), None)


def is_true(value: str | None) -> bool:
    """Whether git takes this value for yes."""
    return (value or "").lower() not in ("", "0", "false", "no", "off")
