"""What goes into a real image: the user's choices, and the agent's recipe from images/agents.toml."""

import os
import re
import shlex
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from orca.base.dirs import bundled
from orca.base.errors import OrcaError, UsageError

DEFAULT_BASE = "node:24-bookworm-slim"
REPOSITORY = "orca-sandbox"

_VERSION = re.compile(r"[A-Za-z0-9][\w.-]{0,63}", re.ASCII)
_PACKAGE = re.compile(r"[A-Za-z0-9][\w.+:=~-]*", re.ASCII)
_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----")


@dataclass(frozen=True)
class Recipe:
    """The inputs of an image build."""

    tag: str
    base: str
    network: str | None
    packages: Sequence[str]
    certificates: Sequence[str]
    script: str
    """Calls to the functions of images/install.sh."""


def known_agents() -> dict[str, dict[str, Any]]:
    """Each agent's entry, by name."""
    return tomllib.loads((bundled("images") / "agents.toml").read_text(encoding="utf-8"))


def agent_for(program: str | None) -> str | None:
    """The recipe that installs this program, if there is one."""
    return next((name for name, entry in known_agents().items() if program in (name, entry["program"])), None)


def default_tag(agent: str | None) -> str:
    """The name that `orca image build [AGENT]` gives its image."""
    return f"{REPOSITORY}:{(agent or 'base').replace('@', '-')}"


def agent_of_tag(tag: str) -> str | None:
    """The agent whose default tag this is."""
    return next((name for name in known_agents() if default_tag(name) == tag), None)


def make_recipe(
    agent: str | None = None,
    *,
    base: str | None = None,
    tag: str | None = None,
    ca_certs: Sequence[Path] = (),
    network: str | None = None,
    packages: Sequence[str] = (),
) -> Recipe:
    """Validate the build's options, and take missing ones from the ORCA_* variables."""
    for package in packages:
        if not _PACKAGE.fullmatch(package):
            raise UsageError(f"{package!r} is not a package name", "give --package once for each package")
    script, needs = _install(agent) if agent else ("", [])
    if not ca_certs and (bundle := os.environ.get("ORCA_BUILD_CA")):
        ca_certs = [Path(bundle)]
    return Recipe(
        tag=tag or default_tag(agent),
        base=base or os.environ.get("ORCA_IMAGE_BASE") or DEFAULT_BASE,
        network=network or os.environ.get("ORCA_BUILD_NETWORK") or None,
        packages=[*needs, *packages],
        certificates=[certificate for file in ca_certs for certificate in _certificates(file)],
        script=script,
    )


def _install(agent: str) -> tuple[str, list[str]]:
    """The script that installs `NAME[@VERSION]`, and the system packages that it needs."""
    name, at, version = agent.partition("@")
    agents = known_agents()
    if name not in agents:
        raise UsageError(f"there is no image recipe for {name!r}", f"choose one of: {', '.join(agents)}")
    if at and not _VERSION.fullmatch(version):
        raise UsageError(f"{version!r} is not a version", f"write it as {name}@1.2.3")
    entry = agents[name]
    needs = list(entry.get("packages", ()))
    if "pypi" in entry:
        fetch = ["from_pypi", entry["pypi"] + (f"=={version}" if at else "")]
    elif "npm" in entry:
        fetch = ["from_npm", entry["npm"] + at + version]
        needs += ["nodejs", "npm"]
    else:
        release = entry["version"].format(version=version) if at else entry["latest"]
        fetch = ["from_archive", entry["archive"].replace("{release}", release)]
    link = ["link", entry["program"], entry.get("path", f"bin/{entry['program']}")]
    return f"{shlex.join(fetch)}\n{shlex.join(link)}\n", needs


def _certificates(file: Path) -> list[str]:
    """Read only the certificates in a PEM file, so that a private key in it never enters an image."""
    try:
        found = _CERTIFICATE.findall(file.read_text(encoding="utf-8-sig", errors="replace"))
    except OSError as error:
        raise OrcaError(
            f"cannot read {file}: {error.strerror}", "check --ca-cert or ORCA_BUILD_CA"
        ) from error
    if not found:
        raise OrcaError(
            f"{file} holds no PEM certificate", "convert a DER one with `openssl x509 -inform der`"
        )
    return [f"{certificate}\n" for certificate in found]
