"""A real Chromium, and the recordings that the viewer's tests share."""

import os
import shutil

import pytest

from tests.report.viewer import story
from tests.report.viewer.browsing import Tab
from tests.report.viewer.hostile import MARKUP, SECRET
from tests.support.origin import say
from tests.support.project import Project
from tests.support.runs import record_agent, sh


@pytest.fixture(scope="module")
def browser():
    """For one module only: Playwright keeps an event loop running, which asyncio's tests cannot share."""
    from playwright.sync_api import sync_playwright

    if not (program := shutil.which("chromium")):
        (pytest.fail if os.environ.get("ORCA_REQUIRE_ENGINE") else pytest.skip)("needs `chromium` on PATH")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program) as browser:
        yield browser


@pytest.fixture
def visit(browser):
    """Opens a file or a URL. Afterwards, no page may have had an error or asked for anything else."""
    tabs = []

    def visit(place, fragment="", **options):
        tabs.append(Tab(browser, place if isinstance(place, str) else place.as_uri(), fragment, **options))
        return tabs[-1]

    yield visit
    for tab in tabs:
        tab.page.context.close()
        assert tab.errors == []
        assert set(tab.requests) == {tab.url}


@pytest.fixture(scope="session")
def hunt(tmp_path_factory):
    """The project of `story`, with its run compared on two models and exported to run.html."""
    project = Project.under(tmp_path_factory.mktemp("hunt"))
    project.run = story.record(project)
    project.before_the_mistake = max(p.seq for p in project.trace().checkpoints() if p.turn == 4)
    with story.origin_of_forks(project) as origin:
        project.use(origin)
        flags = ["--from", project.before_the_mistake, "--verify", story.TESTS]
        project.orca("compare", project.run, "--models", "claude-opus-4-5,claude-haiku-4-5", *flags)
    project.exported = project.orca("export", project.run, "-o", "run.html", "--json")
    return project


@pytest.fixture(scope="session")
def dice(tmp_path_factory):
    """A run that cannot replay exactly, and that writes markup, a secret and bytes into files."""
    project = Project.under(tmp_path_factory.mktemp("dice"))
    project.write({".env": f"DB_PASSWORD={SECRET}\n", "markup.txt": MARKUP.replace("\0", "")})
    script = [
        sh(
            "cp markup.txt '<img src=x onerror=pwned=1>'; cut -d= -f2 .env > leaked.txt; printf '\\0' > a.bin"
        ),
        sh("python3 -c \"import random; print('rolled', *random.choices('ghjkmn', k=24))\""),
        say("Done."),
    ]
    project.run = record_agent(project, script).json["runId"]
    return project
