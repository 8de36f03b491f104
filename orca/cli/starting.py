"""`quickstart`, `doctor` and `image build`."""

import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from orca.base.log import Log
from orca.base.text import printable
from orca.cli.app import app, command
from orca.cli.completion import recipe_names
from orca.cli.console import Console

_COLOURS = {"ok": "green", "warn": "yellow", "fail": "red"}


@command("quickstart")
def quickstart(
    console: Console,
    dir: Annotated[Path, Option(metavar="DIR", help="An empty folder.")] = Path("orca-quickstart"),
    full: Annotated[bool, Option("--full", help="Show what the agent prints.")] = False,
) -> int:
    """Record and replay a demo, with no key and no network."""
    console.quiet = not full
    result = console.orca.quickstart(dir)
    replay = result["replay"]
    again = "orca replay" + (" --no-sandbox --in-place" if replay["sandbox"] == "none" else "")
    lines = [
        f"{'Reproduced' if result['ok'] else 'Not reproduced:'} {result['runId']}: {replay['reused']} of "
        f"{replay['recorded']} model calls came from the trace, and none from a model.",
        "",
        f"  cd {printable(shlex.quote(str(dir)))}",
        f"  {'orca show':<36}  # the timeline",
        f"  {'orca blame last durations.py':<36}  # which call changed the file, and why",
        f"  {'orca ui':<36}  # the same in a browser",
        f"  {again:<36}  # once more",
    ]
    console.result(result, lines)
    return 0 if result["ok"] else 1


@command("doctor")
def doctor(console: Console) -> int:
    """Check that this machine can record."""
    result = console.orca.doctor()

    def lines() -> Iterator[str]:
        for check in result["checks"]:
            status = console.paint(f"{check['status']:<4}", _COLOURS[check["status"]])
            yield f"{status}  {check['name']:<9} {printable(check['detail'])}"
            if check.get("fix"):
                yield f"{'':<16}{console.paint(printable(check['fix']), 'dim')}"

    console.result(result, lines())
    return 0 if result["ok"] else 1


group = Typer(help="Build images for the sandbox.", rich_markup_mode=None)
app.add_typer(group, name="image")


@command("build", group=group)
def build(
    console: Console,
    agent: Annotated[
        str | None,
        Argument(metavar="[AGENT[@VERSION]]", help="Such as claude or codex.", autocompletion=recipe_names),
    ] = None,
    base: Annotated[str | None, Option(metavar="IMAGE", help="Any image with apt, apk or dnf.")] = None,
    tag: Annotated[str | None, Option(metavar="NAME", help="The new image's name.")] = None,
    ca_cert: Annotated[
        list[str] | None, Option(metavar="FILE", help="PEM roots to trust. Repeatable.")
    ] = None,
    network: Annotated[str | None, Option(metavar="NAME", help="The Docker network to build on.")] = None,
    package: Annotated[list[str] | None, Option(metavar="NAME", help="A system package. Repeatable.")] = None,
) -> None:
    """Build an image that holds an agent, and print its name."""
    built = console.orca.build_image(
        agent, base=base, tag=tag, ca_certs=ca_cert or (), network=network, packages=package or ()
    )
    console.log(
        Log("info", "image.built", f"built {built['image']}", f"use it with --image {built['image']}")
    )
    console.result(built, [built["image"]])
