"""Every test gets its own ORCA_HOME, and none sees the machine's keys or proxies."""

import functools
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

FOREIGN = ("ANTHROPIC_", "OPENAI_", "CLAUDE", "CODEX_", "GEMINI_", "GOOGLE_", "AZURE_", "AWS_", "CLOUD_ML")
HEAVY_FIXTURES = {"browser", "hunt", "night"}
END_TO_END = Path(__file__).with_name("e2e")


@functools.cache
def engine_problem():
    import docker

    try:
        docker.from_env().ping()
    except Exception as error:
        return f"no Docker engine answers: {error}"
    return None


def pytest_xdist_auto_num_workers():
    """One worker more than there are cores, because a container test spends part of its time waiting."""
    if not os.environ.get("PYTEST_XDIST_AUTO_NUM_WORKERS"):
        return (len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()) + 1


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark as `heavy` the container tests of tests/e2e, and the tests that use a costly fixture."""
    for item in items:
        end_to_end = END_TO_END in item.path.parents and item.get_closest_marker("docker")
        if end_to_end or HEAVY_FIXTURES.intersection(item.fixturenames):
            item.add_marker("heavy")


def pytest_runtest_setup(item):
    if item.get_closest_marker("docker") and (problem := engine_problem()):
        (pytest.fail if os.environ.get("ORCA_REQUIRE_ENGINE") else pytest.skip)(problem)


@pytest.fixture(autouse=True, scope="session")
def no_foreign_settings():
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(FOREIGN):
                patch.delenv(name)
        yield


@pytest.fixture(autouse=True)
def orca_home(tmp_path_factory, monkeypatch):
    home = tmp_path_factory.mktemp("orca-home")
    monkeypatch.setenv("ORCA_HOME", str(home))
    return home


@pytest.fixture(scope="session")
def shared():
    """Other people's data, kept beside the checkout and never in it."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("needs the outside data in ../shared")
    return folder


@pytest.fixture
def project(tmp_path):
    """An empty project whose path has a space, with a HOME of its own."""
    from tests.support.project import Project

    return Project.under(tmp_path)
