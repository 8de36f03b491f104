"""The agent of the proxy's benchmarks: it sends a conversation, and prints each exchange's size and time.

    talker.py KIND TURNS PAUSE

Its text is source code, from ../corpus.txt. Standard library only, since it runs in the sandbox.
"""

import http.client
import json
import os
import sys
import time
import urllib.parse
from pathlib import Path

STEP = 4000
TOOLS = [{"name": "read", "description": "Read a file.", "input_schema": {"type": "object"}}]


def step(corpus, number):
    """One tool call and its result."""
    call = {"type": "tool_use", "id": f"toolu_{number:024}", "name": "read", "input": {"part": number}}
    result = {
        "type": "tool_result",
        "tool_use_id": call["id"],
        "content": corpus[number * STEP : (number + 1) * STEP],
    }
    return [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]


def main(kind, turns, pause):
    corpus = Path("../corpus.txt").read_text()
    connection = http.client.HTTPConnection(urllib.parse.urlsplit(os.environ["ANTHROPIC_BASE_URL"]).netloc)
    headers = {"content-type": "application/json", "x-api-key": os.environ["ANTHROPIC_API_KEY"]}
    measured = []
    for turn in range(turns):
        steps = {
            "growing": range(turn + 1),
            "steady": [*range(45), 45 + turn],  # 200 kB, of which the last step is new
            "fresh": range(46 * turn, 46 * turn + 46),  # 200 kB, all of it new
        }[kind]
        messages = [{"role": "user", "content": "Read it all."}]
        messages += [message for number in steps for message in step(corpus, number)]
        request = {"model": "claude-sonnet-4-5", "max_tokens": 999, "stream": True, "tools": TOOLS}
        body = json.dumps(request | {"messages": messages}).encode()
        time.sleep(pause)
        began = time.perf_counter()
        connection.request("POST", "/v1/messages", body, headers)
        reply = connection.getresponse().read()
        measured.append([len(body), (time.perf_counter() - began) * 1000])
        assert b"message_stop" in reply, reply
    print(json.dumps(measured))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), float(sys.argv[3]))
