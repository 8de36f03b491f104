"""Recordings that the tests here share, and the command line run in this process."""

import pytest

from orca import cli
from tests.report.night import record_night
from tests.support.project import Done, Project


@pytest.fixture(scope="session")
def night(tmp_path_factory):
    """A project with the recorded bug hunt as its run `night.run`."""
    project = Project.under(tmp_path_factory.mktemp("night"))
    project.run = record_night(project)
    return project


@pytest.fixture
def orca(tmp_path, monkeypatch, capsysbinary):
    """Run a command in `tmp_path`, without the cost of a new process."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("COLUMNS", raising=False)

    def run(*args, code=0):
        status = cli.run([str(arg) for arg in args])
        done = Done(status, *(data.decode(errors="surrogateescape") for data in capsysbinary.readouterr()))
        assert code in (None, done.code) and "bug in orca" not in done.err, done
        return done

    return run
