"""Write the audits of one run or many into a file. Its extension selects the format."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path

from orca.audit.finding import RULES, trail
from orca.base.words import count
from orca.report.audit import Judgement, headline, title_of
from orca.report.audit_files.sarif import sarif_log
from orca.report.process_rows import outline
from orca.report.templates import page_of
from orca.trace.files import write_output

MAX_BRANCHES = 300


def _html(audits: Sequence[Judgement]) -> str:
    """One page, with no script."""
    page = page_of(__name__, count, headline, title_of, trail)
    trees = [outline(audit["processes"], audit["findings"], MAX_BRANCHES) for audit in audits]
    return page.render(audits=audits, trees=trees, rules=RULES)


WRITERS: dict[str, Callable[[Sequence[Judgement]], str]] = {
    ".sarif": lambda audits: json.dumps(sarif_log(audits), indent=2) + "\n",
    ".html": _html,
    ".json": lambda audits: json.dumps(audits, indent=2) + "\n",
}


def write_report(audits: Sequence[Judgement], path: Path) -> None:
    write_output(path, WRITERS[path.suffix.lower()](audits).encode())
