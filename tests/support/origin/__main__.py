"""Serve a script from a JSON file: python -m origin script.json --host 0.0.0.0 --port 8080

The file holds a list of steps, or an object from model name to such a list. A step has the fields of
`Step`, for example {"calls": [["Bash", {"command": "make"}]]} or {"text": "Done."}.
"""

import argparse
import json
import signal
from pathlib import Path

from . import ScriptedOrigin, Step


def load(script):
    if isinstance(script, dict):
        return {model: load(steps) for model, steps in script.items()}
    return [Step(**fields) for fields in script]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("script", type=Path)
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=0)
    parser.add_argument("--key")
    args = parser.parse_args()
    stops = {signal.SIGINT, signal.SIGTERM}
    signal.pthread_sigmask(signal.SIG_BLOCK, stops)
    script = load(json.loads(args.script.read_bytes()))
    with ScriptedOrigin(script, host=args.host, port=args.port, key=args.key) as origin:
        print(origin.url, flush=True)
        signal.sigwait(stops)


if __name__ == "__main__":
    main()
