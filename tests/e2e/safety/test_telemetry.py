"""Every socket that orca opens, and every program that it starts, as Python's audit hooks see them."""

import sys

import pytest

from tests.support.origin import say
from tests.support.runs import record_agent, sh

pytestmark = pytest.mark.docker
WATCHED = """
import sys
log = open(sys.argv.pop(1), "a", buffering=1)
WHERE = {"socket.connect": 1, "socket.sendto": 1, "socket.getaddrinfo": 0, "socket.gethostbyname": 0}
def watch(event, arguments):
    if event in WHERE:
        print(arguments[WHERE[event]], file=log)
    elif event in ("subprocess.Popen", "os.posix_spawn", "os.exec", "os.system"):
        print("program", arguments[:2], file=log)
sys.addaudithook(watch)
from orca.cli import main, run
if sys.argv[1] == "each":
    sys.exit(any(run(line.split()) for line in sys.argv[2:]))
main()
"""
OFFLINE = (
    *("replay", "list", "show", "audit", "graph", "events --json", "export", "export --format otlp"),
    *("export --format bundle -o run.zip", "import run.zip", "scrub", "gc --dry-run", "--version"),
)


def test_orca_talks_only_to_the_engine_and_the_users_upstream(project, tmp_path):
    log = tmp_path / "sockets"
    project.program = (sys.executable, "-c", WATCHED, log)

    def reached():
        """All but the engine's socket, and the shell that removes the container if orca is killed."""
        lines = set(log.read_text().splitlines())
        log.unlink()
        return {line for line in lines if not line.endswith("docker.sock") and "orca-reaper" not in line}

    record_agent(project, [sh("true"), say("Done.")])
    port = int(project.env["ORCA_UPSTREAM_ANTHROPIC"].rpartition(":")[2])
    origin, reading_git_settings = sorted(reached() - {"127.0.0.1"})
    assert origin == str(("127.0.0.1", port))
    assert "'config', '--list'" in reading_git_settings
    project.orca("each", *OFFLINE)
    assert reached() == set()
