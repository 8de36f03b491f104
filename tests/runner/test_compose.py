"""The stack of compose/, built from this checkout, with a provider of its own and a worker that dies."""

import json
import os
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import docker
import pytest

from tests.compare.models import GIVE_UP, final_files
from tests.support.base_image import base_image
from tests.support.installs import CHECKOUT
from tests.support.project import Project
from tests.support.runners import Service, wait_for
from tests.support.runs import CALC, record_agent

pytestmark = [pytest.mark.docker, pytest.mark.heavy]

WORKER_KEY = "sk-ant-made-up-for-the-stack-9876543210"
PASSED_THE_GATE, SLOTS = 6, 2
SUITE = """
models = ["claude-right", "claude-wrong"]
repeat = 6
verify = "python3 -B check.py"

[[task]]
name = "add"
run = "{}"

[[task]]
name = "sum"
run = "{}"
"""


class Stack:
    """`docker compose`, or `docker-compose`, on a copy of the checkout that can hold this machine's roots."""

    def __init__(self, folder):
        self.name, self.gate, self.home = f"orca-test-{os.urandom(4).hex()}", folder / "gate", folder / "data"
        self.gate.mkdir()
        checkout = self.checkout = folder / "checkout"
        ignore = shutil.ignore_patterns("certs", ".env", "__pycache__")  # other tests write bytecode
        for name in ("compose", "images", "orca", "sandbox"):
            shutil.copytree(CHECKOUT / name, checkout / name, ignore=ignore)
        for name in (".dockerignore", "LICENSE", "pyproject.toml", "requirements-dev.txt"):
            shutil.copy(CHECKOUT / name, checkout)
        flags = f"--jobs {SLOTS} --image {base_image()} --upstream-anthropic http://origin:8080"
        self.env = {
            **{
                name: value
                for name, value in os.environ.items()
                if name.startswith(("DOCKER_", "PATH", "HOME"))
            },
            "ANTHROPIC_API_KEY": WORKER_KEY,
            "ORCA_BUILD_NETWORK": "host",
            "ORCA_RUNNER_BASE": base_image(),
            "ORCA_RUNNER_HOME": str(self.home),
            "ORCA_RUNNER_IMAGE": "orca-test:runner",
            "ORCA_SCHEDULER_PORT": "127.0.0.1:",
            "ORCA_WORKER_FLAGS": flags,
        }
        if roots := os.environ.get("SSL_CERT_FILE"):
            shutil.copy(roots, checkout / "compose/roots.crt")
            self.env["ORCA_RUNNER_CA"] = "compose/roots.crt"
        origin = {
            "image": "orca-test:runner",
            "pull_policy": "never",
            "depends_on": ["scheduler"],
            "init": True,
            "entrypoint": ["python", "-B", "/test/gated_origin.py", WORKER_KEY],
            "volumes": [
                f"{self.gate}:/gate",
                f"{CHECKOUT}/tests/support/origin:/test/origin:ro",
                f"{Path(__file__).with_name('gated_origin.py')}:/test/gated_origin.py:ro",
            ],
        }
        (checkout / "origin.json").write_text(json.dumps({"services": {"origin": origin}}))
        plugin = not subprocess.run(["docker", "compose", "version"], capture_output=True).returncode
        self.program = ["docker", "compose"] if plugin else ["docker-compose"]

    def __call__(self, *args):
        command = [*self.program, "-p", self.name, "-f", "compose/compose.yaml", "-f", "origin.json", *args]
        done = subprocess.run(command, cwd=self.checkout, env=self.env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
        return done.stdout

    def logs(self):
        return self("logs", "--no-color")

    def forks_begun(self):
        return len(list(self.gate.glob("fork-*")))


@pytest.fixture
def stack(tmp_path):
    if not shutil.which("docker-compose") and subprocess.run(["docker", "compose", "version"]).returncode:
        (pytest.fail if os.environ.get("ORCA_REQUIRE_ENGINE") else pytest.skip)("needs Docker Compose")
    stack = Stack(tmp_path)
    Project.under(tmp_path / "owner").orca("certs", stack.checkout / "compose/certs")
    try:
        stack("up", "--build", "--detach", "--scale", "worker=2")
        wait_for(lambda: stack.logs().count("joined") == 2 and (stack.gate / "ready").exists(), stack.logs)
        yield stack
    finally:
        stack("down")


@pytest.mark.timeout(1200)
def test_a_suite_outlives_a_worker(stack, project, tmp_path):
    project.write(CALC)
    project.commit()
    runs = [record_agent(project, GIVE_UP, task=task).json["runId"] for task in ("Fix add()", "Fix the sum")]
    project.write({"suite.toml": SUITE.format(*runs)})
    engine, address = docker.from_env(), stack("port", "scheduler", "8786").strip()
    flags = ("--scheduler", f"tls://{address}", "--cert", stack.checkout / "compose/certs/client.pem")
    with (log := tmp_path / "compare.log").open("w") as file:
        process = project.start("compare", "suite.toml", *flags, "--json", stderr=file)
    comparing = Service(project, process, log)
    try:
        # Now every slot of both workers holds a fork that is waiting for its model.
        wait_for(
            lambda: stack.forks_begun() == PASSED_THE_GATE + 2 * SLOTS or process.poll() is not None,
            lambda: comparing.said + stack.logs(),
        )
        doomed, survivor = map(engine.containers.get, stack("ps", "-q", "worker").split())
        sandboxes = sandboxes_under(engine, stack.home)
        assert len(sandboxes) == 2 * SLOTS, comparing.said
        for sandbox in sandboxes:
            assert all(
                mount["Source"].startswith(f"{stack.home}/cache/scratch/") for mount in sandbox["Mounts"]
            )
            assert engine.api.inspect_container(sandbox["Id"])["Config"]["User"] == "10001:10001"
        doomed.kill()
        (stack.gate / "open").touch()
        rows = json.loads(process.communicate(timeout=500)[0])
    finally:
        comparing.stop()

    assert process.returncode == 0, comparing.said
    assert [(row["task"], row["model"], row["repeat"], row["verdict"]) for row in rows] == [
        (task, model, repeat, verdict)
        for task in ("add", "sum")
        for model, verdict in (("claude-right", "pass"), ("claude-wrong", "fail"))
        for repeat in range(1, 7)
    ]
    (saved,) = (project.dir / ".orca/compare").iterdir()
    assert len(saved.read_text().splitlines()) == 24
    assert stack.forks_begun() >= 24 + SLOTS, "the dead worker's forks ran again"
    assert {row["worker"].partition("-")[0] for row in rows} == {doomed.id[:12], survivor.id[:12]}
    assert {row["image"] for row in rows} == {engine.images.get(base_image()).id}
    assert {path.name for path in (project.dir / ".orca/runs").iterdir()} == {
        *runs,
        *(row["forkRunId"] for row in rows),
    }
    sendings = Counter(
        line.partition("sending")[2] for line in stack.logs().splitlines() if "sending" in line
    )
    assert set(sendings.values()) == {1}, "a run travels once to each worker"
    assert not sandboxes_under(engine, stack.home)

    for row in {(row["worker"], row["model"]): row for row in rows}.values():
        assert project.replayed(row["forkRunId"], "--strict")["reused"] == row["liveCalls"]
        assert ("a + b" in final_files(project, row["forkRunId"])["calc.py"]) == (row["verdict"] == "pass")


def sandboxes_under(engine, home):
    ours = engine.api.containers(all=True, filters={"label": "orca-replay.run"})
    return [each for each in ours if any(mount["Source"].startswith(str(home)) for mount in each["Mounts"])]
