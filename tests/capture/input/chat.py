"""A small agent that talks in lines: it sends each to the model, and asks for a password when told to."""

import getpass
import json
import os
import signal
import sys
import termios
import time
import tty
import urllib.request


def ask(messages):
    body = json.dumps({"model": "small", "messages": messages}).encode()
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    with urllib.request.urlopen(
        urllib.request.Request(url, body, {"content-type": "application/json"})
    ) as reply:
        return json.load(reply)["choices"][0]["message"]["content"]


def masked():
    """A prompt that draws its own stars, as full-screen programs do."""
    modes, text = termios.tcgetattr(0), ""
    tty.setcbreak(0)
    print("Code? ", end="", flush=True)
    while (key := os.read(0, 1).decode()) not in "\r\n":
        text += key
        print("*", end="", flush=True)
    termios.tcsetattr(0, termios.TCSANOW, modes)
    return text


def start_up(seconds):
    """Work for a while, and drop what was typed meanwhile."""
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        pass
    termios.tcflush(0, termios.TCIFLUSH)


def main():
    signal.signal(signal.SIGINT, lambda *_: sys.exit("interrupted by the user"))
    if sys.stdin.isatty():
        start_up(float(os.environ.get("START_UP", 0)))
    print("\x1b]52;c;cHduZWQ=\x07ready", flush=True)
    messages = []
    for line in map(str.strip, iter(sys.stdin.readline, "")):
        if line == "size":
            line = "size {1}x{0}".format(*os.get_terminal_size())
        elif line in ("login", "code"):
            line = f"{line} {getpass.getpass() if line == 'login' else masked()}"
        messages.append({"role": "user", "content": line})
        messages.append({"role": "assistant", "content": ask(messages)})
        print(f"\nmodel: {messages[-1]['content']}", flush=True)


main()
