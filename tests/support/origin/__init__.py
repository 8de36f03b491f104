"""A scripted stand-in for the model providers: the only part of a test that is not real.

    with ScriptedOrigin([call("Bash", {"command": "make"}), say("Done.")]) as origin:
        ...  # point an agent at origin.url, then look at origin.requests

It is an oracle, so it shares no code with orca, and it needs only aiohttp. See __main__ to run it alone.
"""

from .script import Ask, Step, call, calls, fail, say
from .server import ScriptedOrigin, Seen

__all__ = ["Ask", "ScriptedOrigin", "Seen", "Step", "call", "calls", "fail", "say"]
