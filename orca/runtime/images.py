"""Build an image from images/, and add orca's files to any image that has Python."""

import io
import re
from collections.abc import Callable, Mapping
from typing import Any

from orca.base.dirs import bundled
from orca.base.errors import SandboxError, UsageError
from orca.base.text import printable
from orca.runtime.engine import LABEL, Engine, engine_errors, open_engine
from orca.runtime.recipes import Recipe, agent_for, agent_of_tag, default_tag
from orca.runtime.rootfs import SYSTEM_PATH, EmptyFolder, Rootfs, Tree, archive, digest, read_tree
from orca.runtime.spec import Spec

Progress = Callable[[str], None]

LAYERED = "orca-layered"
_LAYER = f"{LABEL}.layer"
_REFERENCE = re.compile(r"[A-Za-z0-9](?!.*\.\.)[\w.:/@-]{0,254}", re.ASCII)
_STEP_FAILED = re.compile("non-zero code|exit status")
_ENGINES_OWN_LINE = re.compile("Removing intermediate|---?>|Step |STEP |: exit status")
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


def default_is_host() -> bool:
    """Whether `host` is the default image here: on Linux, with an engine that runs on this very system."""
    with open_engine() as engine:
        return engine.local


def build_image(recipe: Recipe, log: Progress) -> dict[str, Any]:
    """Build an image, and return the engine's description of it. Nothing else in orca pulls an image."""
    with open_engine() as engine:
        return _build_recipe(engine, recipe, log)


def has_image(name: str) -> bool:
    """Whether the engine has this image."""
    with open_engine() as engine:
        return _inspect(engine, name) is not None


def id_of(name: str) -> str | None:
    """The id that this name has now, if the engine has the image."""
    with open_engine() as engine:
        return (_inspect(engine, name) or {}).get("Id")


def image_rootfs(engine: Engine, spec: Spec) -> Rootfs:
    """Prepare a local image by adding the layer with orca's files. Nothing is pulled."""
    agent = agent_for(spec.programs[0].name) if spec.programs else None
    name = spec.image or default_tag(agent)
    image = _require(engine, name, agent_of_tag(name) or agent or "[AGENT]")
    config = image.get("Config") or {}
    env = dict(variable.partition("=")[::2] for variable in config.get("Env") or ())
    path = env.pop("PATH").split(":") if "PATH" in env else SYSTEM_PATH
    layered = _with_layer(engine, name, image)
    volumes = list(config.get("Volumes") or ())
    return Rootfs(name, image["Id"], layered, image["Architecture"], "/bin/bash", path, env, volumes=volumes)


def _with_layer(engine: Engine, name: str, image: dict[str, Any]) -> str:
    layer = _layer()
    version = digest(layer)
    if ((image.get("Config") or {}).get("Labels") or {}).get(_LAYER) == version:
        return str(image["Id"])
    tag = f"{LAYERED}:{image['Id'].removeprefix('sha256:')[:16]}-{version}"
    if _inspect(engine, tag) is None:
        hint = f"`orca image build --base {name}` adds what a sandbox needs"
        _add_layer(engine, image["Id"], tag, lambda line: None, hint)
    return tag


def _build_recipe(engine: Engine, recipe: Recipe, log: Progress) -> dict[str, Any]:
    for name in (recipe.base, recipe.tag):
        _check_name(name)
    scripts = ("Dockerfile", "packages.sh", "install.sh")
    context: Tree = {
        **{name: (bundled("images") / name).read_bytes() for name in scripts},
        **{f"certificates/orca-{n}.crt": text.encode() for n, text in enumerate(recipe.certificates)},
        "certificates": EmptyFolder(),
        "agent.sh": recipe.script.encode(),
    }
    arguments = {"BASE": recipe.base, "PACKAGES": " ".join(recipe.packages)}
    hint = (
        "`orca image build --verbose` shows it all; a proxy or mirror may need --ca-cert, --network or --base"
    )
    filled = _build(engine, context, arguments, log, hint, network_mode=recipe.network)
    _add_layer(engine, filled, recipe.tag, log, "choose a base whose python3 is 3.9 or later")
    return _require(engine, recipe.tag)


def _layer() -> Tree:
    return {
        **read_tree(bundled("sandbox"), "layer/sandbox"),
        "Dockerfile": (bundled("images") / "shims.Dockerfile").read_bytes(),
        "layer/shims.sh": (bundled("images") / "shims.sh").read_bytes(),
    }


def _add_layer(engine: Engine, image_id: str, tag: str, log: Progress, hint: str) -> None:
    layer = _layer()
    labels = {_LAYER: digest(layer)}
    _build(engine, layer, {"BASE": image_id}, log, hint, network_mode="none", tag=tag, labels=labels)


def _build(
    engine: Engine, context: Tree, arguments: Mapping[str, str], log: Progress, hint: str, **options: Any
) -> str:
    """Run one Dockerfile, and return the image's id."""
    image_id, said = "", ""
    with engine_errors("build the image"):
        tar = io.BytesIO(archive(context))
        options |= {"custom_context": True, "buildargs": dict(arguments), "rm": True, "forcerm": True}
        for message in engine.api.build(fileobj=tar, decode=True, **options):
            if error := message.get("error") or message.get("errorDetail", {}).get("message"):
                # A failed step is reported by its exit code alone; its last line says more.
                reason = said if said and _STEP_FAILED.search(error) else printable(error.strip())
                raise SandboxError(f"could not build the image: {reason}", hint)
            image_id = message.get("aux", {}).get("ID", image_id)
            for raw in _COLOUR.sub("", message.get("stream", "")).splitlines():
                if line := printable(raw.strip()):
                    log(line)
                    said = said if _ENGINES_OWN_LINE.match(line) else line
    return image_id


def _require(engine: Engine, name: str, agent: str = "[AGENT]") -> dict[str, Any]:
    if image := _inspect(engine, name):
        return image
    if name.startswith("sha256:"):
        hint = f"give another with --image; `orca image build {agent}` makes one"
        raise SandboxError(f"the engine no longer has the image {name[:19]}", hint)
    raise SandboxError(
        f"the engine has no image {name}, and orca pulls none by itself",
        f"make one with `orca image build {agent}`, or fetch it with `docker pull`",
    )


def _inspect(engine: Engine, name: str) -> dict[str, Any] | None:
    _check_name(name)
    with engine_errors(f"look up the image {name}"):
        return engine.image(name)


def _check_name(name: str) -> None:
    if not _REFERENCE.fullmatch(name):
        raise UsageError(f"{name[:200]!r} is not an image's name", "write it as NAME[:TAG], or as an id")
