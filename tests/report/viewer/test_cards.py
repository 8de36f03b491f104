"""The pictures of `export --card`, `--graph-card` and `compare --share`."""

import struct
from xml.etree import ElementTree

import pytest

from orca.api import Orca
from orca.compare.reports.card import compare_card
from orca.report.cards.canvas import write_card
from orca.trace.events import FsChange
from tests.report.viewer.hostile import MARKUP, write_run


def texts(svg):
    return [node.text or "" for node in ElementTree.fromstring(svg).findall("{*}text")]


def row(model, verdict, cost=0.5):
    figures = {"inputTokens": 1000, "outputTokens": 20, "cost": cost, "wallMs": 1500}
    return {"model": model, "verdict": verdict, **figures}


@pytest.mark.docker
def test_cards_tell_what_led_to_the_failure(hunt):
    done = hunt.orca("export", hunt.run, "--card", "--graph-card", "--json")

    card, graph = ((hunt.dir / name).read_text() for name in ("trace-card.svg", "trace-graph.svg"))
    story = ["rm data/*.csv", "data/vat_rates.csv", "FAILED (errors=2)"]
    for svg in (card, graph):
        assert [text for text in texts(svg) if text in story] == story
    assert 'stroke-dasharray="6 5"' in graph and "$0.0949" in texts(card)
    assert done.json["graphCard"]["bytes"] == len(graph.encode())
    assert not (hunt.dir / "trace.html").exists()


@pytest.mark.docker
def test_a_card_can_end_at_any_event(hunt, tmp_path):
    edit = hunt.trace(hunt.run).of(FsChange)[0]
    Orca(hunt.dir).card(hunt.run, tmp_path / "edit.svg", to=edit.seq)
    shown = texts((tmp_path / "edit.svg").read_text())
    assert shown[-3:] == ["ledger/invoice.py", "modified", f"What led to event {edit.seq}."]


def test_a_models_forks_share_a_line_and_errors_are_not_failures():
    rows = [row("a", "pass"), row("b", "fail", None), row("a", "fail"), row("a", "error"), row("c", "error")]
    assert texts(compare_card(rows, "title"))[-19:-1] == [
        *("1 of 2", "a", "3,000", "60", "$1.50", "4.5 s"),
        *("FAIL", "b", "1,000", "20", "-", "1.5 s"),
        *("ERROR", "c", "1,000", "20", "$0.5000", "1.5 s"),
    ]


def test_markup_stays_text_on_every_card(tmp_path):
    orca, run = Orca(tmp_path), write_run(tmp_path, MARKUP[-60:] + MARKUP)
    orca.card(run, "card.svg")
    orca.card(run, "graph.svg", graph=True)
    write_card(compare_card([row(MARKUP, "pass")], MARKUP[-60:]), tmp_path / "compare.svg")

    for name in ("card", "graph", "compare"):
        svg = (tmp_path / f"{name}.svg").read_text()
        tags = {node.tag.partition("}")[2] for node in ElementTree.fromstring(svg).iter()}
        assert tags <= {"svg", "title", "rect", "path", "circle", "text"}
        assert any("<b>" in text for text in texts(svg)) and "\u202e" not in svg


def test_a_png_is_twice_the_size_and_shows_its_words(tmp_path):
    for name in ("one", "two"):
        write_card(compare_card([row(name, "pass")], "title"), tmp_path / f"{name}.PNG")
    one, two = ((tmp_path / f"{name}.PNG").read_bytes() for name in ("one", "two"))
    assert one[1:4] == b"PNG" and struct.unpack(">I", one[16:20]) == (2400,)
    assert one != two
