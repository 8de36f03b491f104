"""The agent of the proxy's benchmarks: it sends a conversation, and prints each exchange's size and times.

    talker.py KIND TURNS PAUSE

The times are those to the reply's end and to its first token. Its text is source code, from ../corpus.txt.
Standard library only, since it runs in the sandbox.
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
    start = number * STEP % (len(corpus) - STEP + 1)
    result = {"type": "tool_result", "tool_use_id": call["id"], "content": corpus[start : start + STEP]}
    return [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]


def main(kind, turns, pause):
    corpus = Path("../corpus.txt").read_text()
    connection = http.client.HTTPConnection(urllib.parse.urlsplit(os.environ["ANTHROPIC_BASE_URL"]).netloc)
    headers = {"content-type": "application/json", "x-api-key": os.environ["ANTHROPIC_API_KEY"]}
    measured = []
    for turn in range(turns):
        steps = {
            "growing": range(turn + 1),
            "compacting": range(turn - turn % 50, turn + 1),  # begins again at 200 kB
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
        response = connection.getresponse()
        next(line for line in response if b"text_delta" in line)
        first_token, reply = time.perf_counter(), response.read()
        measured.append([len(body), (time.perf_counter() - began) * 1000, (first_token - began) * 1000])
        assert b"message_stop" in reply, reply
    print(json.dumps(measured))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), float(sys.argv[3]))
