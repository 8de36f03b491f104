"""`image build`."""

from typing import Annotated

from typer import Argument, Option, Typer

from orca.base.log import Log
from orca.cli.app import app, command
from orca.cli.console import Console

group = Typer(help="Build images for the sandbox.", rich_markup_mode=None)
app.add_typer(group, name="image")


@command("build", group=group)
def build(
    console: Console,
    agent: Annotated[
        str | None, Argument(metavar="[AGENT[@VERSION]]", help="Such as claude or codex.")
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
