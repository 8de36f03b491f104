import pytest

from tests.runtime.boxes import has_limits


@pytest.fixture
def limits():
    if not has_limits():
        pytest.skip("this engine has no cgroups, and refuses a stranger's run")
