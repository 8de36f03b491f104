"""The page leads with a run's findings and its processes."""

from playwright.sync_api import expect

from orca.api import Orca
from tests.report.story import Story
from tests.report.viewer.hostile import MARKUP
from tests.report.viewer.test_inert import SHOWN, assert_inert


def test_a_grave_finding_opens_the_page_and_leads_to_its_call(tmp_path, visit):
    story = Story(tmp_path, prompt=MARKUP)
    (call,) = story.turn("true")
    agent = {"kind": "exec", "id": 1, "pid": 1, "program": "/bin/agent", "argv": ["agent"], "cwd": "/"}
    reader = agent | {"id": 2, "pid": 2, "parent": 1, "call": call, "argv": ["cat", f"/root/.ssh/{MARKUP}"]}
    story.add("note", payload=[agent, reader], rule="processes")
    Orca(tmp_path).export(story.end())
    tab = visit(tmp_path / "trace.html")
    expect(tab[".finding"].first).to_contain_text("secret-read")
    expect(tab[".risk"]).to_contain_text(SHOWN)
    expect(tab[".branch"]).to_contain_text(["agent", "highcat"])
    assert_inert(tab)
    tab.page.get_by_role("button", name=f"Event {call}").click()
    expect(tab.selected).to_have_id(f"event-{call}")
