"""What the model does. An episode is a generator that takes the agent's `Tools` and the project's `Source`.

Each takes its next step from what it was shown, and quotes that. It fails if a tool did not do its work, so
a recording in which nothing happened cannot count as reproduced. It returns a line for the final report.
"""

import re
import shlex

from tests.support.origin import say

DELEGATED = "SUBTASK:"
"""Begins the task of a subagent."""


def seen(pattern, output):
    """What the pattern finds in a tool's output: its first group, if it has one."""
    found = re.search(pattern, output, re.MULTILINE)
    assert found, f"expected {pattern!r} in: {output[-1500:]}"
    return found[1 if found.groups() else 0]


def look(tools, source):
    """Three turns: the folder, the history, and the place of the bug."""
    listing = yield from tools.sh("ls -la; date", "I will look around first.", thinking="What is in here?")
    readme = seen(r"README\S*", listing)
    log = yield from tools.together(f"head -5 {readme}", "git status --short; git log --oneline")
    commit = seen(r"^([0-9a-f]{7,}) Start", log)
    yield from tools.sh(f"git show --stat --format='%h %s' {commit} | tail -3", f"It began at {commit}.")
    return f"The history starts at {commit}."


def fix(tools, source):
    """Five turns: see the tests fail, find the line, edit it, and see them pass."""
    language, test = source.language, f"{source.test} 2>&1 | tail -12"
    failure = seen(language.failed, (yield from tools.sh(test, "Let me run the tests.")))
    search = f"grep -nF {shlex.quote(source.wrong)} {source.file}"
    hit = seen(r"^\d+:.*", (yield from tools.sh(search, f"I see `{failure}`.", thinking="Where is that?")))
    number, line = hit.split(":", 1)
    yield from tools.read(source.file, max(int(number) - 5, 1))
    yield from tools.edit(
        source.file, line, line.replace(source.wrong, source.right), f"Line {number} is wrong."
    )
    return f"Tests: {seen(language.passed, (yield from tools.sh(test)))}."


def install(tools, source):
    """Three turns: a package is missing, is installed, and works."""
    language = source.language
    error = seen(
        r"No module named .*|Cannot find module .*|can't find crate.*", (yield from tools.sh(language.use))
    )
    yield from tools.sh(f"{language.install} 2>&1 | tail -4", f"It says: {error}")
    return f"The new package prints {seen(r'^42$', (yield from tools.sh(language.use)))}."


def serve(tools, source):
    """Four turns: start a server on a free port, call it, stop it by its pid, and see that it is gone."""
    wait = "until grep -s 127.0.0.1 /tmp/server.log; do sleep 0.1; done"
    output = yield from tools.sh(
        f"setsid {source.language.serve} > /tmp/server.log 2>&1 & echo pid $!; {wait}"
    )
    pid, url = seen(r"pid (\d+)", output), seen(r"http://127.0.0.1:\d+/", output)
    get = f"curl -s -o /dev/null -w 'status %{{http_code}}\\n' {url}{source.file}"
    seen("status 200", (yield from tools.sh(get, f"The server is at {url}.")))
    yield from tools.sh(f"kill {pid}; while kill -0 {pid} 2>/dev/null; do sleep 0.1; done; echo stopped")
    seen("status 000", (yield from tools.sh(get)))
    return f"{url} answered, and I stopped pid {pid}."


def commit(tools, source):
    """Three turns: write a note, commit on a branch, and show the commit by the id that git printed."""
    yield from tools.write("NOTES.md", f"# Notes\n\nChecked {source.file}.\n")
    output = yield from tools.sh("git switch -qc work && git add -A && git commit -m 'Mend the tests'")
    made = seen(r"\[work ([0-9a-f]+)\]", output)
    seen("NOTES.md", (yield from tools.sh(f"git show --stat {made}", f"That made {made}.")))
    return f"Committed as {made}."


def rework(tools, source):
    """Four turns after `commit`: stash, amend, rebase and tag."""
    yield from tools.sh("echo More >> NOTES.md && git stash && git stash list")
    amend = "git stash pop -q && git commit -qa --amend --no-edit && git rev-parse HEAD"
    amended = seen(r"^[0-9a-f]{40}", (yield from tools.sh(amend)))
    moved = "git switch -q main && git commit -q --allow-empty -m Meanwhile && git switch -q work"
    yield from tools.sh(f"{moved} && git rebase -q main && git diff --stat {amended[:8]} HEAD")
    log = yield from tools.sh("git tag -a v9 -m Nine && git log --oneline --decorate")
    return f"Tagged {seen(r'^([0-9a-f]+) .*tag: v9', log)}."


def scratch(tools, source):
    """Three turns in a temporary folder, by the path that mktemp printed."""
    folder = seen(r"/tmp/build\.\w+", (yield from tools.sh("mktemp -d /tmp/build.XXXXXX")))
    copy = f"cp {source.file} {folder}/copy && sha256sum {folder}/copy"
    digest = seen(r"[0-9a-f]{64}", (yield from tools.sh(copy, f"I will work in {folder}.")))
    seen("OK", (yield from tools.sh(f"echo '{digest}  {source.file}' | sha256sum -c && rm -r {folder}")))
    return f"The copy in {folder} had the hash {digest[:12]}."


def check(tools, source):
    """Two turns: the user's own `stylecheck` program, and a setting from `.env`."""
    verdict = seen(r"\d+ lines checked", (yield from tools.sh(f"stylecheck {source.file} 2>&1 | tail -3")))
    workers = seen(r"workers: (\d+)", (yield from tools.sh(". ./.env && echo workers: $WORKERS", verdict)))
    return f"{verdict}, with {workers} workers."


def job(tools, source):
    """Two or three turns: a program that waits for input, reached again by the id that the agent gave it."""
    output = yield from tools.long_job("python3 -c 'print(input().upper() * 2)'", "ping")
    return f"The job said {seen('PINGPING', output)}."


def delegate(tools, source):
    """One or two turns, and the three of `subagent`."""
    yield from tools.delegate(f"{DELEGATED} say how long {source.file} is, and when it last changed.")
    return "A subagent measured the file."


def subagent(tools, source):
    """What a subagent does for `delegate`."""
    lines = seen(r"^(\d+) \S+$", (yield from tools.sh(f"wc -l {source.file}")))
    log = yield from tools.sh(f"git log -1 --format='in %h' -- {source.file}", f"It has {lines} lines.")
    yield say(f"It has {lines} lines, and last changed {seen(r'in [0-9a-f]{7,}', log)}.")


def compact(tools, source):
    """Two turns, and a request for a summary between them. The first reply says that the context is full."""
    output = yield from tools.sh("mktemp", usage=(tools.full, 50))
    path = seen(r"/tmp/tmp\.\w+", output)
    seen("kept", (yield from tools.sh(f"ls {path} && echo kept", f"Before the summary I made {path}.")))
    return f"{path} outlived the summary."


def browse(turns):
    """An episode of this many cheap turns, which reads the files that git lists, one after another."""

    def browse(tools, source):
        names = re.findall(
            r"^[\w/-]+\.(?:py|js|rs|md)$", (yield from tools.sh("git ls-files | tail -40")), re.M
        )
        size = "no"
        for turn in range(turns - 1):
            name = names[turn % len(names)]
            command = f"wc -c {name}; sed -n {turn + 1},+2p {name}"
            size = seen(rf"^(\d+) {name}", (yield from tools.sh(command, f"The last had {size} bytes.")))
        return f"I read {len(names)} files."

    return browse
