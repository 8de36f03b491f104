"""Run an agent that has no interface, and then resume its conversation on the terminal.

    resume.py FOLDER WORD COMMAND...

FOLDER holds the agent's sessions, and WORD goes before a session's id. THEN between commands runs several.
"""

import os
import re
import subprocess
import sys
from itertools import groupby
from pathlib import Path

THEN = "\x1e"
SESSION_ID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}(?=\.jsonl$)")


def main(folder: str, word: str, *command: str) -> None:
    """The session that was written last is the main one, since a subagent ends before it."""
    for is_separator, words in groupby(command, THEN.__eq__):
        if not is_separator:
            code = subprocess.call(list(words), stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
    files = Path(folder).rglob("*.jsonl")
    sessions = [
        (path.stat().st_mtime_ns, found[0]) for path in files if (found := SESSION_ID.search(path.name))
    ]
    if not sessions:
        sys.exit(f"orca: {command[0]} exited with {code}, and saved no conversation to resume")
    settings = command[1:3] if command[1:2] == ("--settings",) else ()  # they may hold the proxy's address
    os.execvp(command[0], [command[0], *settings, word, max(sessions)[1]])


if __name__ == "__main__":
    main(*sys.argv[1:])
