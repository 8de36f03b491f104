"""Record a complete bundle in today's format, as a fixture for test_stored.py. The model is scripted.

    python -m tests.released.record_bundle

Run this once for each version of the format.
"""

import shutil
from pathlib import Path

from orca.trace.layout import FORMAT
from tests.released.record_store import FOLDER
from tests.support.origin import say
from tests.support.project import Project
from tests.support.runs import CALC, record_agent, sh

SCRIPT = [
    sh("cat node_modules/pad/index.js dist/version.txt .env.example"),
    sh("git log --format='%an: %s' && git show HEAD~1:calc.py"),
    sh("sed -i 's/a - b/a + b/' calc.py && python3 -B check.py"),
    say("Fixed add()."),
]


def record(project):
    project.write(
        {**CALC, "calc.py": "# empty\n", ".gitignore": "node_modules\ndist\n", ".env.example": "A=1\n"}
    )
    project.commit()
    project.write({**CALC, "node_modules/pad/index.js": "pad\n", "dist/version.txt": "1.0\n"})
    project.git("commit", "-qam", "Add add()")
    record_agent(project, SCRIPT)
    out = Path(__file__).with_name(f"format-{FORMAT}.zip")
    project.orca("export", "--format", "bundle", "--complete", "--out", out.resolve())


if __name__ == "__main__":
    FOLDER.mkdir()
    try:
        record(Project.under(FOLDER, "calc"))
    finally:
        shutil.rmtree(FOLDER)
