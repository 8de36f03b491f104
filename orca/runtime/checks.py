"""What `orca doctor` says about the container engine."""

import re
from pathlib import Path

from orca.base.errors import SandboxError
from orca.runtime.engine import Engine, open_engine
from orca.runtime.lockdown import dropped_guards
from orca.runtime.spec import Limits, Spec

Check = dict[str, str]

_OLDEST = {"Docker": (20, 10), "Podman": (5, 8)}
_ON_EVERY_ENGINE = ("no network", "a read-only root", "no capabilities", "no new privileges")
_ON_SOME = ("the seccomp filter", "the memory limit", "the pids limit", "the cpu limit")
_PROFILES = {"apparmor": "AppArmor", "selinux": "SELinux labels (for other people's runs)"}


def engine_checks() -> list[Check]:
    """Run the checks. Each has a `name`, a `status` (ok, warn or fail), a `detail` and maybe a `fix`."""
    try:
        with open_engine() as engine:
            if refusal := engine.refusal():
                raise refusal
            return [_version(engine), _guards(engine), _image(engine), _runtimes(engine)]
    except SandboxError as error:
        return [_check("engine", error.message, "fail", error.hint)]


def _version(engine: Engine) -> Check:
    name = "Podman" if engine.podman else "Docker"
    detail = f"{name} {engine.version}, {engine.arch}" + (", rootless" if engine.has("rootless") else "")
    if tuple(map(int, re.findall(r"\d+", engine.version)[:2])) < _OLDEST[name]:
        oldest = ".".join(map(str, _OLDEST[name]))
        return _check("engine", detail, "warn", f"orca is tested from {name} {oldest} on: update it")
    return _check("engine", detail)


def _guards(engine: Engine) -> Check:
    """The guards of a stranger's run that sets every limit."""
    spec = Spec(
        "doctor", Path(), "", Path(), user_programs=False, may_drop_guards=False, limits=Limits(cpus=1)
    )
    dropped = dropped_guards(engine, spec, ())
    given = [*_ON_EVERY_ENGINE, *(guard for guard in _ON_SOME if guard not in dropped)]
    given += [guard for feature, guard in _PROFILES.items() if engine.has(feature)]
    if dropped:
        detail = f"{', '.join(given)}; the engine does not enforce {' or '.join(dropped)}"
        return _check(
            "guards", detail, "warn", "your own runs work; replay other people's on an engine that does"
        )
    return _check("guards", ", ".join(given))


def _image(engine: Engine) -> Check:
    if engine.local:
        return _check("image", "`host`: this system's folders and your toolchains, read-only")
    return _check("image", "the engine is on another system, so each agent's image is built on first use")


def _runtimes(engine: Engine) -> Check:
    names = [name for name in engine.runtimes if not name.startswith("io.containerd.")]
    return _check("runtimes", ", ".join(names))


def _check(name: str, detail: str, status: str = "ok", fix: str | None = None) -> Check:
    return {"name": name, "status": status, "detail": detail, **({"fix": fix} if fix else {})}
