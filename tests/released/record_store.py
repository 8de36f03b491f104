"""Record what a user of a release has on disk, as a fixture for test_stored.py. The model is scripted.

    python -m tests.released.record_store PYTHON

PYTHON is an interpreter that has the release installed. Run this once for each release.
"""

import json
import shutil
import sys
from pathlib import Path

from tests.support.origin import ScriptedOrigin, say
from tests.support.project import Project
from tests.support.runs import AGENT, CALC, sh

FOLDER = Path("/tmp/orca-release")
SUITE = """\
models = ["local/good", "local/idle"]
verify = "python3 -B check.py"
protect = ["check.py"]

[[task]]
name = "add"
run = "{run}"
"""
SETUP = [
    "local --url {url} --api anthropic --key made-up-local-key --match local-*",
    "other --url https://other.test/v1 --api openai-responses --key-env OTHER_KEY",
    "--gateway https://gateway.test --key made-up-gateway-key",
    "--models local/good,local/idle --price local/good=1,2,0.5,1.5 --price local/idle=3,4",
]
START = sh('echo "$GREETING"; python3 -B check.py', "I will run the check.")
SCRIPT = {
    "*": [START, sh("sed -i 's/a - b/a + b/' calc.py"), say("Fixed add().")],
    "good": [START, sh("sed -i 's/a - b/b + a/' calc.py"), say("Fixed it another way.")],
    "idle": [START, say("I see no fault.")],
}


def record(project):
    """Make a config, a run, a fork, a bundle and a comparison. Return what the release says of them."""

    def orca(command, *args):
        return project.orca(command, "--json", *args).json

    project.write({**CALC, "agent.py": AGENT.read_text()})
    project.commit()
    with ScriptedOrigin(SCRIPT) as origin:
        for flags in SETUP:
            orca("setup", "--no-probe", *flags.format(url=origin.url).split())
        granted = ["--env", "GREETING=hello", "--pids", "300", "--upstream-anthropic", origin.url]
        run = orca("record", "generic-openai", *granted, "--", "python3", "agent.py", "Fix add()")["runId"]
        second = orca("checkpoints", run)[1]["seq"]
        fork = orca("replay", run, "--from", second, "--model", "local/good")["forkRunId"]
        project.write({"suite.toml": SUITE.format(run=run)})
        rows = orca("compare", "suite.toml")
    orca("export", fork, "--format", "bundle", "--out", "fork.orca.zip")
    reports = {
        name: {command: orca(command, run_id) for command in ("events", "checkpoints", "diff")}
        for name, run_id in {"run": run, "fork": fork}.items()
    }
    config = {key: value for key, value in orca("setup").items() if key != "path"}
    return {"run": run, "fork": fork, "reports": reports, "config": config, "rows": rows}


def main(python):
    FOLDER.mkdir()
    try:
        project = Project.under(FOLDER, "calc")
        project.program = (python, "-m", "orca")
        (FOLDER / "expected.json").write_text(json.dumps(record(project), indent=1))
        version = project.orca("version", "--json").json["version"]
        shutil.rmtree(project.dir / ".git")
        shutil.rmtree(project.home / ".cache")
        shutil.make_archive(str(Path(__file__).with_name(f"store-{version}")), "zip", FOLDER)
    finally:
        shutil.rmtree(FOLDER)


if __name__ == "__main__":
    main(sys.argv[1])
