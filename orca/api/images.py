"""Images for the sandbox."""

import os
from collections.abc import Sequence
from typing import TypedDict

from orca.api.base import Base
from orca.base.log import Log


class BuiltImage(TypedDict):
    """An image that `--image` takes."""

    image: str
    id: str
    base: str
    arch: str


class Images(Base):
    """`image build`."""

    def build_image(
        self,
        agent: str | None = None,
        *,
        base: str | None = None,
        tag: str | None = None,
        ca_certs: Sequence[str | os.PathLike[str]] = (),
        network: str | None = None,
        packages: Sequence[str] = (),
    ) -> BuiltImage:
        """Put an agent (`NAME` or `NAME@VERSION`), system packages and the shims on a base image."""
        from orca.runtime.images import build_image
        from orca.runtime.recipes import make_recipe

        certificates = [self.cwd / file for file in ca_certs]
        recipe = make_recipe(
            agent, base=base, tag=tag, ca_certs=certificates, network=network, packages=packages
        )
        self._log(Log("info", "image.build", f"building {recipe.tag} on {recipe.base}"))
        image = build_image(recipe, lambda line: self._log(Log("debug", "image.output", line)))
        return BuiltImage(image=recipe.tag, id=image["Id"], base=recipe.base, arch=image["Architecture"])
