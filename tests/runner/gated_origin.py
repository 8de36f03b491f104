"""The compose test's provider. It notes each fork in /gate, and holds some until /gate/open exists."""

import itertools
import signal
import sys
import time
from pathlib import Path

from origin import ScriptedOrigin, call, say

GATE = Path("/gate")
HOLD_FROM = 6
FIX = call("shell", {"command": "sed -i 's/a - b/a + b/' calc.py"})
forks = itertools.count()


def script(ask):
    if ask.turn > 0:
        return say("Fixed.")
    number = next(forks)
    (GATE / f"fork-{number}").touch()
    while number >= HOLD_FROM and not (GATE / "open").exists():
        time.sleep(0.05)
    return FIX if ask.model == "claude-right" else say("It is fine as it is.")


with ScriptedOrigin(script, host="0.0.0.0", port=8080, key=sys.argv[1]):
    (GATE / "ready").touch()
    signal.pause()
