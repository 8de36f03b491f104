"""Tell the user once about a part of their setup that runs go without."""

import hashlib
import os
from contextlib import suppress

from orca.base.dirs import state_dir


def left_out_once(what: str, remedy: str) -> str | None:
    """The notice to show for `what`, or None if the user has had it before."""
    message = f"left out of the sandbox: {what}; {remedy}"
    marker = state_dir() / "notices" / hashlib.sha256(os.fsencode(message)).hexdigest()[:32]
    if marker.exists():
        return None
    with suppress(OSError):  # the notice then comes again
        marker.parent.mkdir(0o700, parents=True, exist_ok=True)
        marker.touch()
    return f"{message} (shown once)"
