"""What a container starts from, whichever kind of image that is."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from orca.base.mount import Mount

SYSTEM_PATH = ("/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin")


@dataclass(frozen=True)
class Rootfs:
    """An image with orca's files under /opt/orca, and what goes with it."""

    name: str
    """The image's name, as the user gave it."""
    image_id: str
    """The id that `name` resolved to."""
    runs_as: str
    """The image to start: `image_id`, or that with orca's layer on top."""
    arch: str
    shell: str
    path: Sequence[str]
    env: Mapping[str, str]
    mounts: Sequence[Mount] = ()
    """The host's files and folders that are mounted into the image."""
    covers: Sequence[Mount] = ()
    """Mounts over some of those: shims over shells, and an empty file over credential files."""
    volumes: Sequence[str] = ()
    """Folders that the image asks to have writable."""
