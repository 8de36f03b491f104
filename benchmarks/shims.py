"""What a shim costs, measured by a program in the sandbox."""

import json
from collections.abc import Iterator
from pathlib import Path

from benchmarks.pairs import Line, project_in
from orca.trace.events import ShellResult

TIMER = """
import json, os, sys, time

def took(command):
    read, write = os.pipe()
    argv = command.split()
    began = time.perf_counter()
    child = os.posix_spawn(argv[0], argv, os.environ, file_actions=[(os.POSIX_SPAWN_DUP2, write, 1)])
    os.close(write)
    os.read(read, 1)
    assert os.waitpid(child, 0)[1] == 0
    os.close(read)
    return (time.perf_counter() - began) * 1000

print(json.dumps([[took(command) for command in sys.argv[1:]] for _ in range(200)]))
"""
NESTING = "import subprocess, sys; subprocess.run(['sh', '-c', '\"$@\"', 'sh', *sys.argv[1:]])"
PYTHON = "/usr/bin/python3 -I -S -c pass"


def lines(folder: Path) -> Iterator[Line]:
    project = project_in(folder)

    def timed(*commands: str, nested: bool) -> list[tuple[float, float]]:
        outer = ["python3", "-c", NESTING] if nested else []
        pairs = json.loads(
            project.orca("record", "exec", "--", *outer, "python3", "-c", TIMER, *commands).out
        )
        assert len(project.trace().of(ShellResult)) == (1 if nested else len(pairs))
        return pairs

    for shell in ("sh", "bash"):
        pairs = timed(f"/bin/{shell} -c true", PYTHON, nested=False)
        yield Line(f"An agent's `{shell} -c true`, recorded", "`python3 -I -S -c pass`", pairs, 1.5)
    for shell in ("sh", "bash"):
        pairs = timed(f"/bin/{shell} -c true", f"/opt/orca/real/{shell} -c true", nested=True)
        yield Line(f"A nested `{shell} -c true`", "The bare shell", pairs, 3)
