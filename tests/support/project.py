"""A project folder, and the real `orca` program run in it as a user would."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

from orca.trace.reader import Trace

KEY = "sk-ant-made-up-0123456789abcdefXYZ"
ORCA = (sys.executable, "-m", "orca")
SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"
ENGINE_SOCKET = "/var/run/docker.sock"
REAL_AGENTS = (("record", "claude"), ("record", "codex"))
IDENTITY = ["-c", "user.name=Test User", "-c", "user.email=test@example.com"]


@dataclass
class Done:
    """A finished `orca` command."""

    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    def __repr__(self):
        return f"exit {self.code}\n{self.out[-3000:]}\n{self.err[-3000:]}"


@dataclass
class Project:
    """`env` is all that orca sees: a HOME of its own, the system's PATH and made-up keys."""

    dir: Path
    home: Path
    env: dict = field(default_factory=dict)
    program: tuple = ORCA
    user: int | None = None
    """Run as this uid, who is given the project's parent folder and the engine's group."""

    @classmethod
    def under(cls, folder, name="my project"):
        """Make an empty project and HOME."""
        project = cls(folder / name, folder / "home")
        project.dir.mkdir(parents=True)
        project.home.mkdir(exist_ok=True)
        project.env = {
            **{name: value for name, value in os.environ.items() if name.startswith("DOCKER_")},
            "PATH": SYSTEM_PATH,
            "HOME": str(project.home),
            "LANG": "C.UTF-8",
            "ANTHROPIC_API_KEY": KEY,
            "OPENAI_API_KEY": KEY,
        }
        return project

    def on_path(self, folder):
        """Put a folder first on PATH."""
        self.env["PATH"] = f"{folder}:{self.env['PATH']}"

    def use(self, origin):
        """Send every model call to a scripted origin."""
        self.env |= {f"ORCA_UPSTREAM_{name}": origin.url for name in ("ANTHROPIC", "OPENAI", "GEMINI")}

    def write(self, files):
        """Create files from a dict of relative paths to text."""
        for name, text in files.items():
            (self.dir / name).parent.mkdir(parents=True, exist_ok=True)
            (self.dir / name).write_text(text)

    def git(self, *args):
        options = {"cwd": self.dir, "env": self.env, "text": True, **self._as_user()}
        return subprocess.check_output(["git", *IDENTITY, *args], **options)

    def _as_user(self):
        if self.user is None:
            return {}
        subprocess.run(["chown", "-hR", f"{self.user}:{self.user}", self.home.parent], check=True)
        return {"user": self.user, "group": self.user, "extra_groups": [os.stat(ENGINE_SOCKET).st_gid]}

    def commit(self):
        """Make it a repository with all its files in one commit."""
        self.git("init", "-q", "-b", "main")
        self.git("config", "user.name", "Test User")
        self.git("config", "user.email", "test@example.com")
        self.git("add", "-A")
        self.git("commit", "-qm", "Start")

    def start(self, *args, **options):
        """Start orca, and return the process."""
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        if args[:2] in REAL_AGENTS and "--allow-host" not in args:
            args = (*args[:2], "--allow-host", "nowhere.test", *args[2:])  # so that it reaches only its model
        command, options = [*self.program, *map(str, args)], options | self._as_user()
        return subprocess.Popen(
            command, **{"cwd": self.dir, "env": self.env, "text": True, **streams, **options}
        )

    def orca(self, *args, code=0, **options):
        """Run orca, and check its exit code unless `code` is None."""
        with self.start(*args, **options) as process:
            try:
                out, err = process.communicate(timeout=500)
            finally:
                process.kill()
        done = Done(process.returncode, out, err)
        assert code is None or done.code == code, done
        assert "bug in orca" not in err and "never retrieved" not in err, done
        return done

    def trace(self, run="last"):
        from orca.trace.store import Store

        return Trace(Store(self.dir).resolve(run))

    def replayed(self, run="last", *flags):
        """Replay a run that must be reproduced, and return the JSON result."""
        done = self.orca("replay", run, "--json", *flags, code=None)
        assert done.json.get("reproduced"), done
        return done.json

    def contents(self):
        """Every file outside the store, by path."""
        paths = (path for path in self.dir.rglob("*") if ".orca" not in path.parts and path.is_file())
        return {str(path.relative_to(self.dir)): path.read_bytes() for path in paths}
