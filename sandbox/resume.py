"""Run an agent that has no interface, and then resume its conversation on the terminal.

    resume.py FOLDER WORD COMMAND...

FOLDER holds the agent's sessions, and WORD goes before a session's id.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

SESSION_ID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}(?=\.jsonl$)")


def main(folder: str, word: str, *command: str) -> None:
    """The session that was written last is the main one, since a subagent ends before it."""
    code = subprocess.call(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
    files = Path(folder).rglob("*.jsonl")
    sessions = [
        (path.stat().st_mtime_ns, found[0]) for path in files if (found := SESSION_ID.search(path.name))
    ]
    if not sessions:
        sys.exit(f"orca: {command[0]} exited with {code}, and saved no conversation to resume")
    os.execvp(command[0], [command[0], word, max(sessions)[1]])


if __name__ == "__main__":
    main(*sys.argv[1:])
