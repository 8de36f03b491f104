"""A trace is anyone's text. The page shows it, and does nothing else with it."""

from typing import get_args

import pytest
from playwright.sync_api import expect

from orca.api import Orca
from orca.trace.models import EventType
from tests.report.viewer.browsing import VIEWS
from tests.report.viewer.hostile import FIELDS, SECRET, write_run
from tests.trace import runs

SHOWN = "<img src=pwned.png"


@pytest.fixture
def hostile(tmp_path):
    orca = Orca(tmp_path)
    run = write_run(orca.cwd)
    write_run(orca.cwd, parent_run=run, fork_point=1)
    orca.export(run)
    return orca.cwd / "trace.html", len(orca.events(run))


def assert_inert(tab):
    found = tab.page.evaluate("""() => ({
        ran: "pwned" in window,
        planted: document.querySelectorAll("img, a, b, [onerror], [onload], [href], [src]").length,
        scripts: document.scripts.length,
        hidden: /[\\u202e\\x1b\\x00]/.test(document.body.innerText),
    })""")
    assert found == {"ran": False, "planted": 0, "scripts": 2, "hidden": False}


def test_markup_in_every_field_of_every_event_stays_text(hostile, visit):
    page, events = hostile
    tab = visit(page, "#timeline/0")
    expect(tab["h1"]).to_contain_text(SHOWN)
    tab.search("pwn")
    tab.press("Enter")
    for seq in range(1, events - 1):  # all but the first and the last hold it
        expect(tab.selected).to_have_id(f"event-{seq}")
        expect(tab.pane).to_contain_text(SHOWN)
        assert_inert(tab)
        tab.press("j")


def test_markup_stays_text_in_every_view(hostile, visit):
    tab = visit(hostile[0])
    for view in VIEWS:
        tab.open(view)
        tab.unfold()
        expect(tab.view).to_contain_text("No snapshots" if view == "Changes" else SHOWN)
        assert_inert(tab)


@pytest.mark.docker
def test_files_are_shown_as_text_and_without_their_secrets(dice, visit):
    dice.orca("export", dice.run)
    assert (dice.dir / "leaked.txt").read_text().strip() == SECRET
    assert SECRET not in (dice.dir / "trace.html").read_text()
    tab = visit(dice.dir / "trace.html", "#changes")
    expect(tab[".file .path"]).to_have_text(["<img src=x onerror=pwned=1>", "a.bin", "leaked.txt"])
    expect(tab[".file .part"]).to_contain_text([SHOWN, "a binary file", "<secret:"])
    assert_inert(tab)


def test_the_policy_would_stop_what_got_through(hostile, visit):
    tab = visit(hostile[0])
    outcomes = tab.page.evaluate("""async () => {
        const add = (tag, set) => document.body.appendChild(Object.assign(document.createElement(tag), set));
        const tries = [
            () => (document.body.innerHTML = "<b>"),
            () => add("script", {text: "pwned = 1"}),
            () => trustedTypes.createPolicy("default", {}),
            () => fetch("data:,"),
            () => add("img", {src: "data:image/svg+xml,<svg xmlns='http://www.w3.org/2000/svg'/>"}).decode(),
            () => add("style", {textContent: "h1 { color: red }"}).sheet.cssRules,
        ];
        return (await Promise.allSettled(tries.map(async (attempt) => attempt()))).map((each) => each.status);
    }""")
    assert outcomes == ["rejected"] * 6
    tab.page.close()
    assert any("Content Security Policy" in error for error in tab.errors)
    tab.errors.clear()


@pytest.mark.parametrize("text", [None, 7, [{"a": []}], {"constructor": "x"}])
def test_fields_of_the_wrong_type_break_no_view(tmp_path, visit, text):
    writer = runs.start(tmp_path)
    for type in get_args(EventType):
        causes = [writer.count - 1, writer.count, 999]
        writer.append(type, "agent", turn=1, attrs=dict.fromkeys(FIELDS, text), payload=text, causes=causes)
    runs.finish(writer)
    Orca(tmp_path).export()
    tab = visit(tmp_path / "trace.html", "#timeline/0")
    tab.press("a", *"j" * writer.count)
    expect(tab.selected).to_have_id(f"event-{writer.count - 1}")
    tab.press(*"234567")
    expect(tab.view).to_contain_text("No forks yet")


def test_a_run_without_events_says_so(tmp_path, visit):
    (runs.finish(runs.start(tmp_path)) / "events.jsonl").write_bytes(b"")
    Orca(tmp_path).export()
    tab = visit(tmp_path / "trace.html")
    for view in VIEWS:
        tab.open(view)
        expect(tab[".empty h2"]).to_contain_text("No ")
