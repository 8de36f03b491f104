"""The page of a real Claude Code run, as its reader uses it."""

import re

import pytest
from playwright.sync_api import expect

from tests.report.viewer import story
from tests.report.viewer.browsing import VIEWS

pytestmark = pytest.mark.docker


@pytest.fixture
def tab(hunt, visit):
    return visit(hunt.dir / "run.html")


def test_it_opens_on_the_check_that_failed(tab):
    expect(tab["h1"]).to_have_text(story.TASK)
    expect(tab[".finding"].first).to_contain_text("yet the run exited 0")
    expect(tab.selected).to_contain_text("FAILED (errors=2)")
    tab.pane.get_by_role("button", name=re.compile(r"Show \d+ more lines")).click()
    expect(tab.pane).to_contain_text("test_lines_are_added")


def test_one_click_tells_why_a_file_was_deleted_and_how_to_redo_that(hunt, tab):
    tab[".finding"].filter(has_text="deleted").click()

    expect(tab.pane.locator(".line.removed").first).to_contain_text("invoice,total")
    expect(tab.pane.locator(".link").first).to_contain_text(re.compile(r"rm data/\*\.csv.*inferred"))
    expect(tab.pane).to_contain_text("exports are CSV files")
    tab.page.get_by_label("Model").fill("it's; j")
    redo = f"""orca replay {hunt.run} --from {hunt.before_the_mistake} --model 'it'"'"'s; j'"""
    expect(tab[".command code"].first).to_have_text(redo)


def test_every_checkpoint_has_its_fork_command(hunt, tab):
    for point in hunt.trace(hunt.run).checkpoints():
        tab.page.goto(f"{tab.url}#timeline/{point.seq}")
        expect(tab[".command code"].last).to_have_text(f"orca replay {hunt.run} --from {point.seq}")


def test_the_keyboard_moves_through_the_run(tab):
    for keys, row in [
        (["Home"], "RUNrecord"),
        (["]"], story.TASK),
        (["j"], "I'll read the invoice code"),
        (["ArrowDown", "ArrowDown", "k"], "Readledger/invoice.py"),
        (["e"], "FAILED (failures=1)"),
        (["End"], "RUNexit 0"),
        (["["], "Bash failed"),
        (["End", "a", "k"], "SNAP"),
    ]:
        tab.press(*keys)
        expect(tab.selected).to_contain_text(row)
        expect(tab.selected).to_be_in_viewport()
    tab.press("?")
    expect(tab["#help"]).to_be_visible()


def test_the_address_names_the_view_and_the_event(tab):
    tab[".tick.warn"].last.click()
    tab.press("4")
    tab.page.reload()
    expect(tab[".node[aria-current=true]"]).to_contain_text("data/vat_rates.csv")
    tab.page.go_back()
    expect(tab.selected).to_contain_text("data/vat_rates.csv")


def test_search_looks_into_diffs_and_wants_every_word(tab):
    tab.search("nl,0.21 VAT_rates")
    expect(tab[".row"]).to_have_text([re.compile("data/vat_rates.csv")])
    expect(tab.pane.locator(".line mark")).to_have_text(["NL,0.21"])
    tab.search("(.*[")
    expect(tab.view).to_contain_text("Nothing matches")
    tab.press("Escape")
    expect(tab.selected).to_contain_text("data/vat_rates.csv")
    expect(tab["mark"]).to_have_count(0)


def test_the_conversation_says_each_thing_once(tab):
    tab.open("Conversation")
    expect(tab[".part.user"]).to_have_text([story.TASK])
    expect(tab[".part.assistant"]).to_have_count(4)
    expect(tab[".part.tools"]).to_have_count(1)
    expect(tab[".action"].first).to_contain_text(re.compile(r"Read.*def vat_rate", re.S))


def test_changes_are_coloured_and_name_their_steps(tab):
    tab.open("Changes")
    expect(tab[".file .path"]).to_have_text(
        ["data/export_2023.csv", "data/vat_rates.csv", "ledger/invoice.py"]
    )
    expect(tab[".line.added"].last).to_contain_text(re.compile(r"^18\+ +return str\(gross"))
    assert len({background(tab[f".line.{kind}"].first) for kind in ("added", "removed", "same")}) == 3
    tab[".file"].nth(1).get_by_role("button", name="rm data/*.csv").click()
    expect(tab.selected).to_contain_text("data/vat_rates.csv")


def test_the_graph_lights_the_causes_and_dashes_the_guesses(tab):
    tab.open("Graph")
    tab[".node"].filter(has_text="data/vat_rates.csv").click()
    expect(tab[".node.lit"].nth(-2)).to_contain_text("rm data/*.csv")
    expect(tab[".node.lit"].filter(has_text="export_2023")).to_have_count(0)
    expect(tab[".edge.inferred.lit"]).to_have_css("stroke-dasharray", "5px, 4px")
    expect(tab[".edge.recorded.lit"].first).to_have_css("stroke-dasharray", "none")


def test_tokens_and_cost_by_turn(tab):
    tab.open("Cost")
    # At $3 for a million tokens in, $0.30 for those read from the cache, and $15 out.
    second = ["2", "claude-sonnet-4-6", "14,200", "0", "820", "310", "$0.0114"]
    expect(tab["tbody tr"].nth(1).locator("td")).to_have_text(second)
    expect(tab[".total td"].last).to_have_text("$0.0949")


def test_forks_stand_beside_what_the_run_did_from_there(tab):
    tab.open("Forks")
    column = tab[".forks > section"].filter
    own, careful, hasty = (column(has_text=f"claude-{name}") for name in ("sonnet", "opus", "haiku"))
    expect(own.locator(".link")).to_have_text(["Bashrm data/*.csv", f"Bash{story.TESTS}"])
    expect(careful.locator("h2")).to_contain_text("check passed")
    expect(careful.locator(".path")).to_have_text(["data/export_2023.csv"])
    expect(hasty.locator("h2")).to_contain_text("check failed")
    expect(hasty.locator(".link")).to_have_text(["Bashrm -r data"])
    expect(hasty).to_contain_text("FAILED (errors=2)")
    assert len({each.bounding_box()["y"] for each in (own, careful, hasty)}) == 1
    assert careful.evaluate("column => column.scrollWidth <= column.clientWidth")


def test_it_follows_the_systems_theme_until_told_otherwise(hunt, visit):
    tab = visit(hunt.dir / "run.html", color_scheme="dark")
    dark = background(tab["body"])
    tab.press("t")
    light = background(tab["body"])
    tab.press("t")
    assert brightness(dark) < 40 < 220 < brightness(light)
    assert background(tab["body"]) == dark


def test_no_view_is_wider_than_a_phone(hunt, visit):
    tab = visit(hunt.dir / "run.html", width=390)
    for view in VIEWS:
        tab.open(view)
        assert [tab[part].evaluate("node => node.scrollWidth") for part in ("html", "#view")] == [390, 390], (
            view
        )


def test_export_says_what_it_discloses(hunt):
    page = hunt.dir / "run.html"
    assert hunt.exported.json == {"path": str(page), "bytes": page.stat().st_size}
    for words in ("will disclose", "diffs of the changed files", "2 forks", "system prompts"):
        assert words in hunt.exported.err


def background(node):
    return node.evaluate("node => getComputedStyle(node).backgroundColor")


def brightness(colour):
    return max(map(int, re.findall(r"\d+", colour)))
