"""Choose the image for a run, and build it if it is missing."""

import asyncio
import os
import sys
import threading

from orca.base.log import Log, OnLog
from orca.run.plan import Plan
from orca.runtime.images import build_image, default_is_host, has_image
from orca.runtime.recipes import REPOSITORY, agent_for, default_tag, make_recipe


async def image_for(plan: Plan, log: OnLog) -> str | None:
    """The image's name, or None for `host` where that is the default."""
    named = plan.options.image
    if not plan.options.sandbox or (not named.startswith(REPOSITORY) if named else _host_is_likely()):
        return named
    abandoned = threading.Event()

    def progress(line: str) -> None:
        if abandoned.is_set():
            raise asyncio.CancelledError  # hangs up on the engine, which ends the build
        log(Log("debug", "image.output", line))

    def choose() -> str | None:
        if named is None and default_is_host():
            return None
        agent = agent_for(plan.adapter.program)
        image = named or default_tag(agent)
        # A build pulls a base and installs packages, so a trace's choice of agent never starts one.
        if image == default_tag(agent) and (named or plan.parent is None) and not has_image(image):
            log(Log("info", "image.build", f"building {image}; this happens once, and takes a few minutes"))
            build_image(make_recipe(agent), progress)
        return image

    try:
        return await asyncio.to_thread(choose)
    finally:
        abandoned.set()


def _host_is_likely() -> bool:
    """Whether this is Linux with the usual socket. The runtime then picks the image, which saves a call."""
    usual = os.path.exists("/var/run/docker.sock") and not {"DOCKER_HOST", "DOCKER_CONTEXT"} & set(os.environ)
    return sys.platform == "linux" and usual
