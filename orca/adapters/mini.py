"""mini-swe-agent. Its own settings file holds keys, so the model comes from a flag or a variable."""

from orca.adapters.base import Adapter
from orca.adapters.generic import OFFLINE_PRICES, SDK_BY_API

MINI = Adapter(
    id="mini-swe-agent",
    aliases=("mini",),
    program="mini",
    env={**OFFLINE_PRICES, "MSWEA_CONFIGURED": "true"},
    env_by_api=SDK_BY_API,
    passes=("MSWEA_MODEL_NAME", "MSWEA_COST_TRACKING"),
)
