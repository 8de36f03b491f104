"""The `Orca` class: all that the command line does, one file for each group of commands.

Each method imports its implementation when it is called, so that a command loads only what it needs.
"""

from orca.api.attaching import Attaching
from orca.api.comparing import Comparing
from orca.api.images import Images
from orca.api.listing import Listing
from orca.api.providers import Providers
from orca.api.reports import Reports
from orca.api.running import Running
from orca.api.sharing import Sharing
from orca.api.starting import Starting
from orca.api.viewing import Viewing


class Orca(
    Comparing,
    Viewing,
    Running,
    Attaching,
    Listing,
    Reports,
    Sharing,
    Providers,
    Starting,
    Images,
):
    """orca for one project folder. Methods block, return what `--json` prints, and never print or exit."""
