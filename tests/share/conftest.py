import pytest

from orca.api import Orca


@pytest.fixture
def project(tmp_path):
    (tmp_path / "project").mkdir()
    return tmp_path / "project"


@pytest.fixture
def logs():
    return []


@pytest.fixture
def orca(project, logs):
    return Orca(project, on_log=logs.append)


@pytest.fixture
def receiver(tmp_path, logs):
    (tmp_path / "receiver").mkdir()
    return Orca(tmp_path / "receiver", on_log=logs.append)
