"""The page draws a long run a piece at a time. All of it must still be in reach."""

from playwright.sync_api import expect

from orca.api import Orca
from tests.trace import runs

STEPS = 400


def test_the_end_of_a_long_run_can_be_reached_in_every_view(tmp_path, visit):
    writer = runs.start(tmp_path)
    for turn in range(1, STEPS + 1):
        call = writer.append("tool.call", "model", turn=turn, attrs={"input": {"command": f"step {turn}."}})
        writer.append("tool.result", "harness", turn=turn, causes=[call], payload=f"done {turn}.")
    runs.finish(writer)
    Orca(tmp_path).export()
    tab, last = visit(tmp_path / "trace.html"), f"done {STEPS}."

    assert 10 < tab[".row"].count() < 100
    tab[".list"].evaluate("list => list.scrollTo(0, list.scrollHeight)")
    tab.view.get_by_text(last).click()
    expect(tab.pane).to_contain_text(last)

    tab.open("Graph")
    expect(tab[".node[aria-current=true]"]).to_contain_text(last)
    tab.press("Home")
    expect(tab[".node"].first).to_contain_text("step 1.")

    tab.open("Conversation")
    tab.page.evaluate("setInterval(() => view.scrollTo(0, view.scrollHeight), 10)")
    expect(tab[".action"]).to_have_count(STEPS)
