"""The view of all runs, which only a served page has."""

from playwright.sync_api import expect

from orca import Orca
from tests.report.story import Story

MARKUP = "<img src=x onerror=alert(1)> \u202e"


def test_it_lists_searches_and_explains_and_leads_to_the_run(project, visit):
    first = Story(project.dir, {"app.py": "x = 1\n"}, prompt=f"Add the tax {MARKUP}", beside=project.home)
    first.turn("echo 'tax = 19' >> app.py", say="The rate is nineteen.")
    first.end()
    fork = Story(project.dir, parent_run=first.id, fork_point=1).end()
    second = Story(project.dir, prompt="Something else").end()
    project.write({"app.py": "# Prices\nx = 1\ntax = 19\n"})
    orca = Orca(project.dir)
    orca.export(second, "page.html")
    assert "Add the tax" not in (project.dir / "page.html").read_text()
    expect(visit(project.dir / "page.html").page.get_by_role("tab", name="All runs")).to_have_count(0)

    with orca.ui(second) as url:
        tab = visit(url, "#project")
        expect(tab[".runs a"]).to_have_text([second, first.id, fork])
        expect(tab[".runs"]).to_contain_text("<img src=x onerror=alert(1)> \\u202e")
        for query, shown in [
            ("app.py:1", "No run wrote this line"),
            ("NINETEEN", "reply, turn 1"),
            ("app.py:3", "The rate is nineteen."),
        ]:
            tab[".ask"].fill(query)
            tab.press("Enter")
            expect(tab.view).to_contain_text(shown)
        tab[".why a"].click()
        expect(tab["h1"]).to_contain_text("Add the tax")
        expect(tab.selected).to_contain_text("tax = 19")
    assert all(request.startswith(url) for request in tab.requests)
    tab.requests[:] = [url]
