"""Runs the same git commands bare and under orca, so that the two results can be compared.

Each case is a repository in one project folder. A single recording therefore serves many cases.
"""

import os
import re
import shlex
import subprocess
from dataclasses import dataclass
from pathlib import Path

from tests.support.project import Done, Project
from tests.support.watch import eventually
from tests.workspace.helpers import contents

PRELUDE = """
export GIT_AUTHOR_DATE='1700000000 +0000' GIT_COMMITTER_DATE='1700000000 +0000' GIT_EDITOR=true
export GIT_AUTHOR_NAME=A GIT_AUTHOR_EMAIL=a@example.com GIT_COMMITTER_NAME=A GIT_COMMITTER_EMAIL=a@example.com
export GIT_ALLOW_PROTOCOL=file
export GIT_CONFIG_PARAMETERS="'gc.reflogExpire=never' 'gc.reflogExpireUnreachable=never'"
c() { echo "${2:-$1}" >> "$1"; git add "$1"; git commit -qm "Change $1 ${2:-}"; }
"""
"""`c FILE [LINE]` commits one more line. With fixed dates, equal commits have equal ids."""
START = "git init -q -b main; c a; c b"
_LOOK = """
git rev-parse --symbolic-full-name HEAD; git rev-parse -q --verify HEAD
git for-each-ref --format='%(refname) %(objectname) %(symref) %(upstream)' | grep -v ^refs/orca/
git stash list --format='%H %gs'; git ls-files --stage -v --sparse; git --no-optional-locks status
git reflog --format='%H %gs'; git worktree list --porcelain; git submodule status --recursive
git config --local --list | grep -v '^core\\.\\|\\.url=/' | sort
git fsck --no-dangling --no-progress 2>&1 | grep -v 4b825dc642cb
cd "$(git rev-parse --git-dir)"
grep -rs '' *_HEAD MERGE_M* SQUASH_MSG BISECT_* rebase-* sequencer shallow | grep -v ^FETCH_HEAD | sort
find . -name '*.lock' -o -name 'tmp_*'
"""


@dataclass(frozen=True)
class Case:
    """Shell commands: the agent's, those that prepare its repository, and the user's during the run."""

    agent: str
    before: str = ""
    user: str = ""
    look_in: tuple = (".",)
    start: str = START
    left: str = ""
    """A pattern for what orca says that it did not bring back."""


def shell(folder, script):
    env = {"PATH": "/usr/local/bin:/usr/bin:/bin", "LC_ALL": "C.UTF-8", "HOME": os.devnull}
    command = ["sh", "-c", f"exec 2>&1\n{PRELUDE}\n{script}"]
    done = subprocess.run(command, cwd=folder, env=env, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
    return os.fsdecode(done.stdout)


def state(folder, root, look_in=(".",)):
    """All that a user can see of a repository and its files, with the path of `root` taken out."""
    seen = "".join(shell(folder / each, _LOOK) for each in look_in).replace(str(root), "ROOT")
    files = {
        path: hash(data) if len(data) > 10_000 else data
        for path, data in contents(folder).items()
        if not re.search(r"(^|/)\.(git|orca)(/|$)", path)
    }
    return seen.splitlines(), files


def record(project, script, *flags, meanwhile=lambda: None, signals=None):
    """Record a script. `meanwhile` is called after the script has run, while the sandbox is still up."""
    signals = signals or project.dir
    ready, go = signals / "ready", signals / "go"
    wait = f"cd {shlex.quote(str(signals))}; touch ready; until [ -e go ]; do sleep 0.05; done; rm ready go"
    command = f"{PRELUDE}\n(\n{script}\n) 2>&1\n{wait}"
    with project.start("record", "--json", *flags, "--", "sh", "-c", command) as process:
        try:
            eventually(lambda: ready.exists() or process.poll() is not None, 400)
            meanwhile()
        finally:
            go.touch()
        out, err = process.communicate(timeout=400)
    done = Done(process.returncode, out, err)
    assert done.code == 0, done
    return done


@dataclass
class Twins:
    """The cases after they were run under orca, in `project`, and bare."""

    project: Project
    bare: Path
    cases: dict
    done: Done

    @classmethod
    def run(cls, folder, cases, *flags, bare=True):
        project = Project.under(folder / "orca")
        twin = folder / "bare" / project.dir.name
        for root in (project.dir, twin)[: 1 + bare]:
            for name, case in cases.items():
                # Every case has a store of its own, as a project has.
                (root / name / (".orca" if root == project.dir else "")).mkdir(parents=True)
                if root == project.dir:
                    (root / name / ".orca/.gitignore").write_text("*\n")
                shell(root / name, f"{case.start}\n{case.before}")
        script = "\n".join(f"(cd {name}\n{case.agent}\n) > {name}.out 2>&1" for name, case in cases.items())

        def as_user(root):
            for name, case in cases.items():
                if case.user:
                    shell(root / name, case.user)

        if bare:
            shell(twin, script)
            as_user(twin)
        done = record(
            project, script, "--no-fs", "--no-shell", *flags, meanwhile=lambda: as_user(project.dir)
        )
        return cls(project, twin, cases, done)

    def assert_equal(self, name):
        look_in = self.cases[name].look_in
        ours, bare = (state(root / name, root.parent, look_in) for root in (self.project.dir, self.bare))
        assert ours == bare, self.output(name)
        assert re.fullmatch(self.cases[name].left, self.left_behind(name))

    def output(self, name, root=None):
        return ((root or self.project.dir) / f"{name}.out").read_text()

    def left_behind(self, name):
        return "".join(re.findall(rf"not brought back into .*/{name}: (.*)\. The agent's", self.done.err))

    def commands(self, name):
        """The commands that orca printed for one case."""
        return re.findall(rf"to adopt: (git -C '[^']*/{name}(?:/[^']*)?' .*)", self.done.err)

    def git(self, name, script):
        return shell(self.project.dir / name, script)
