import pytest

from tests.sandbox.harness import open_box


@pytest.fixture
def runtime():
    return "bare"


@pytest.fixture
async def box(runtime, tmp_path):
    async with open_box(runtime, tmp_path) as box:
        yield box
