"""The `Orca` class: all that the command line does, one file for each group of commands.

Methods import what they need when they are called, so that a light command stays light.
"""

from orca.api.images import Images
from orca.api.listing import Listing
from orca.api.running import Running
from orca.api.starting import Starting


class Orca(
    Running,
    Listing,
    Starting,
    Images,
):
    """orca for one project folder. Methods block, return what `--json` prints, and never print or exit."""
