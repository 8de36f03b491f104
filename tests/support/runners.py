"""Real schedulers and workers, each a process of its own with a HOME of its own."""

import re
import subprocess
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from tests.support.project import Project


def wait_for(condition, what, seconds=180):
    """The condition's first true value. `what` is called to say what went wrong."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, what()
        time.sleep(0.05)
    return value


@dataclass
class Service:
    """A long-lived orca process."""

    project: Project
    process: subprocess.Popen
    log: Path

    @property
    def said(self):
        return self.log.read_text()

    def hear(self, pattern):
        """Wait until it has said this, and return the match."""
        wait_for(lambda: self.process.poll() is not None or re.search(pattern, self.said), lambda: self.said)
        found = re.search(pattern, self.said)
        assert found, self.said
        return found

    @property
    def name(self):
        """A worker's name, once it has joined."""
        return self.hear(r"worker (\S+) joined")[1]

    def stop(self):
        """End it as a service manager would, and return its exit code."""
        self.process.terminate()
        try:
            return self.process.wait(90)
        finally:
            self.process.kill()


class Runners(ExitStack):
    """A scheduler on loopback, with mutual TLS. It and its workers end with the block."""

    def __init__(self, folder, env=None):
        super().__init__()
        self.folder, self.certs, self._count = folder, folder / "certs", 0
        Project.under(folder / "owner").orca("certs", self.certs)
        cert = ("--cert", self.certs / "scheduler.pem")
        self.scheduler = self.start("scheduler", "tls://127.0.0.1:0", *cert, env=env)
        self.address = self.scheduler.hear(r"listening on (\S+)")[1]
        self.flags = ("--scheduler", self.address, "--cert", self.certs / "client.pem")

    def start(self, *args, project=None, env=None):
        self._count += 1
        project = project or Project.under(self.folder / f"machine-{self._count}")
        log = self.folder / f"{self._count}.log"
        with log.open("w") as file:
            process = project.start(*args, stdout=file, stderr=file, env=project.env | (env or {}))
        service = Service(project, process, log)
        self.callback(service.stop)
        return service

    def worker(self, *flags, env=None):
        """Start a worker. Its `name` waits for it to join."""
        return self.start("worker", self.address, "--cert", self.certs / "worker.pem", *flags, env=env)
