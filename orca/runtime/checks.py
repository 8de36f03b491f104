"""What `orca doctor` says about the container engine."""

import re
from pathlib import Path

from orca.base.errors import SandboxError
from orca.runtime.engine import Engine, open_engine
from orca.runtime.lockdown import dropped_guards
from orca.runtime.spec import Limits, Spec

Check = dict[str, str]

_OLDEST = (20, 10)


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
    detail = f"Docker {engine.version}, {engine.arch}" + (", rootless" if engine.has("rootless") else "")
    if tuple(map(int, re.findall(r"\d+", engine.version)[:2])) < _OLDEST:
        return _check("engine", detail, "warn", "orca is tested from Docker 20.10 on: update it")
    return _check("engine", detail)


def _guards(engine: Engine) -> Check:
    every_limit = Spec(
        "doctor", Path(), "", Path(), user_programs=False, may_drop_guards=True, limits=Limits(cpus=1)
    )
    if dropped := dropped_guards(engine, every_limit, ()):
        detail = f"the engine does not enforce {' or '.join(dropped)}"
        return _check(
            "guards", detail, "warn", "your own runs work; replay other people's on an engine that does"
        )
    return _check("guards", "limits on memory, processes and CPU, and the seccomp filter, are enforced")


def _image(engine: Engine) -> Check:
    if engine.local:
        return _check("image", "`host`: this system's folders and your toolchains, read-only")
    return _check("image", "the engine is on another system, so each agent's image is built on first use")


def _runtimes(engine: Engine) -> Check:
    names = sorted(
        name for name in engine.info.get("Runtimes") or () if not name.startswith("io.containerd.")
    )
    return _check("runtimes", ", ".join(names))


def _check(name: str, detail: str, status: str = "ok", fix: str | None = None) -> Check:
    return {"name": name, "status": status, "detail": detail, **({"fix": fix} if fix else {})}
