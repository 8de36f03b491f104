"""Run many `orca` commands in one process, so that Python starts only once."""

import json
import subprocess
import sys

from tests.support.project import Done

DRIVER = """
import contextlib, io, json, sys
from orca.cli import main

for args in json.loads(sys.argv[1]):
    sys.argv, out, err, code = ["orca", *args], io.StringIO(), io.StringIO(), 0
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            main()
        except SystemExit as end:
            code = end.code or 0
    print(json.dumps([code, out.getvalue(), err.getvalue()]))
"""


def run_all(project, commands):
    """Run each list of arguments in turn, and return a `Done` for each. None may start an agent."""
    argv = [sys.executable, "-c", DRIVER, json.dumps(commands)]
    output = subprocess.check_output(argv, cwd=project.dir, env=project.env, stdin=subprocess.DEVNULL)
    return [Done(*json.loads(line)) for line in output.splitlines()]
