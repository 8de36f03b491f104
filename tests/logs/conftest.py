import functools

import pytest

from tests.logs.stories import claude_story, codex_story

OTHERS = [
    pytest.param("codex", marks=pytest.mark.agents),
    *(
        pytest.param(pins, marks=[pytest.mark.agents, pytest.mark.slow])
        for pins in ("claude-old", "codex-old")
    ),
]


@pytest.fixture(scope="session")
def story_of(tmp_path_factory):
    @functools.cache
    def told(pins):
        return (claude_story if "claude" in pins else codex_story)(tmp_path_factory.mktemp(pins), pins)

    return told


@pytest.fixture(params=["claude", *OTHERS])
def story(request, story_of):
    return story_of(request.param)
