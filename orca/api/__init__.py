"""The `Orca` class: all that the command line does, one file for each group of commands.

Each method imports its implementation when it is called, so that a command loads only what it needs.
"""

from orca.api.adapters import Adapters
from orca.api.auditing import Auditing
from orca.api.batches import Batches
from orca.api.comparing import Comparing
from orca.api.defaults import Configuring
from orca.api.listing import Listing
from orca.api.logs import Logs
from orca.api.providers import Providers
from orca.api.reports import Reports
from orca.api.rewinding import Rewinding
from orca.api.starting import Starting
from orca.api.viewing import Viewing


class Orca(
    Comparing,
    Batches,
    Auditing,
    Viewing,
    Rewinding,
    Logs,
    Listing,
    Reports,
    Providers,
    Configuring,
    Starting,
    Adapters,
):
    """orca for one project folder. Methods block, return what `--json` prints, and never print or exit."""
