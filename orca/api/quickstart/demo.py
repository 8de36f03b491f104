"""Make the demo project, record its agent, and count its tests."""

import asyncio
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

from orca.api.loopback import answering
from orca.api.quickstart.model import scripted_reply
from orca.base.errors import OrcaError, SandboxError
from orca.base.log import Log, OnLog
from orca.base.options import Options
from orca.providers.routes import Routes
from orca.run.loop import execute
from orca.run.plan import CallerStreams
from orca.run.record import plan_recording
from orca.runtime.images import default_is_host
from orca.trace.store import Store

_TASK = "Two tests fail. Find the bug and fix it."


def write_project(folder: Path) -> None:
    """Write the project's files, with the bug in them."""
    folder.mkdir(parents=True, exist_ok=True)
    for template in Path(__file__).with_name("project").glob("*.txt"):
        (folder / template.stem).write_bytes(template.read_bytes())


def demo_options(log: OnLog) -> Options:
    """A sandbox where one can be had without the network. The demo is ours, so it may do without."""
    try:
        if default_is_host():
            return Options()
        reason = "this engine needs an image, which takes the network to build"
    except SandboxError as error:
        reason = error.message
    log(Log("warn", "quickstart.no_sandbox", f"running the demo with --no-sandbox: {reason}"))
    return Options(sandbox=False)


def record_demo(folder: Path, options: Options, log: OnLog) -> str:
    """Record the agent fixing the bug, against the scripted model and with no key. Returns the run's id."""
    plan = plan_recording(Store(folder), "generic-openai", ["python3", "agent.py", _TASK], options)
    with answering(scripted_reply) as url:
        keyless = replace(plan, routes=Routes({"anthropic": url}, None, {}))
        outcome = asyncio.run(execute(keyless, CallerStreams(log, lambda stream, data: None)))
    if outcome.error or not outcome.exit or outcome.exit.code:
        hint = f"run `orca doctor`, and `orca show` in {folder}"
        raise outcome.error or OrcaError("the demo's agent failed", hint)
    return outcome.run_id


def count_tests(folder: Path) -> tuple[int, int]:
    """How many of the project's tests pass, and how many fail."""
    command = [sys.executable, "-B", "-m", "unittest", "-v"]
    report = subprocess.run(command, cwd=folder, capture_output=True, text=True, env={"NO_COLOR": "1"}).stderr
    results = re.findall(r" \.\.\. (\w+)$", report, re.MULTILINE)
    return results.count("ok"), len(results) - results.count("ok")
