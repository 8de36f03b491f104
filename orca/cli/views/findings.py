"""The part of `orca audit` that comes first: the verdict, the findings and the process tree."""

from collections import Counter
from collections.abc import Iterator, Sequence

from orca.audit.finding import trail
from orca.base.words import count
from orca.cli.views.page import Page
from orca.report.audit import Judgement, headline, title_of
from orca.report.process_rows import outline

MAX_OF_A_KIND = 10
MAX_BRANCHES = 40
_STYLES = {"high": "red", "medium": "yellow", "low": "dim", "accepted": "dim"}


def findings(page: Page, audit: Judgement, *, title: str = "Findings", brief: bool = False) -> Iterator[str]:
    """Print the findings, the worst first. A `low` or accepted one, or any if `brief`, has no evidence."""
    yield from page.section(title, "  ", (headline(audit), "green" if audit["verdict"] == "clean" else ""))
    for reason in audit["incomplete"]:
        yield from page.prose(reason, ("  incomplete  ", "red"))
    shown, prompt = Counter[tuple[str, str]](), None
    for finding in audit["findings"]:
        level: str = "accepted" if "accepted" in finding else finding["severity"]
        shown[level, finding["rule"]] += 1
        if shown[level, finding["rule"]] > MAX_OF_A_KIND:
            continue
        reason = f"; accepted: {finding['accepted']}" if "accepted" in finding else ""
        text = f"{finding['rule']}: {finding['message']}  (seq {finding['seq']}{reason})"
        yield from page.prose(text, (f"  {level:<10}", _STYLES[level]))
        if not brief and level in ("high", "medium"):
            for name, detail in trail(finding):
                if name != "prompt" or detail != prompt:  # Most runs have one prompt.
                    yield from page.prose(detail, (f"{'':<12}{name:<9}", "dim"), "dim")
                prompt = detail if name == "prompt" else prompt
    for (level, rule), number in shown.items():
        if number > MAX_OF_A_KIND:
            more = f"{count(number - MAX_OF_A_KIND, 'more finding')} of {rule}; --json lists them"
            yield from page.prose(more, (f"  {level:<10}", _STYLES[level]), "dim")


def processes(page: Page, audit: Judgement) -> Iterator[str]:
    """Print the process tree, or as much of it as fits a screen."""
    rows = audit["processes"]
    if branches := outline(rows, audit["findings"], MAX_BRANCHES):
        part = f"  {len(branches)} of {len(rows):,}; --json has them all" if rows[len(branches) :] else ""
        yield from page.section("Processes", (f" (as the sandbox reported them){part}", "dim"))
    for branch in branches:
        mark = (f"[{branch.worst}] ", _STYLES[branch.worst]) if branch.worst else ""
        yield page.line("  " * (branch.depth + 1), mark, branch.command, aside=branch.facts)


def batch(page: Page, audits: Sequence[Judgement]) -> Iterator[str]:
    """Print each run's findings, and then the totals."""
    for audit in audits:
        yield from findings(page, audit, title=title_of(audit), brief=True)
    verdicts = Counter[str](audit["verdict"] for audit in audits)
    names = {"clean": "clean", "findings": "with findings", "incomplete": "incomplete"}
    totals = ", ".join(f"{verdicts[verdict]} {name}" for verdict, name in names.items())
    yield from page.section(count(len(audits), "run"), f": {totals}")
