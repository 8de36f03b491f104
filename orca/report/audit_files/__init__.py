"""Write the audits of one run or many into a file. Its extension selects the format."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from orca.audit.finding import RULES, trail
from orca.base.errors import UsageError
from orca.base.text import printable
from orca.base.words import count
from orca.report.audit import Judgement, headline, title_of
from orca.report.audit_files.sarif import sarif_log
from orca.report.process_rows import outline
from orca.trace.files import write_output

MAX_BRANCHES = 300


def _html(audits: Sequence[Judgement]) -> str:
    """One page, with no script."""
    environment = Environment(
        loader=PackageLoader("orca.report.audit_files", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters |= {"count": count, "headline": headline, "title_of": title_of, "trail": trail}
    trees = [outline(audit["processes"], audit["findings"], MAX_BRANCHES) for audit in audits]
    return environment.get_template("page.html").render(audits=audits, trees=trees, rules=RULES)


_WRITERS: dict[str, Callable[[Sequence[Judgement]], str]] = {
    ".sarif": lambda audits: json.dumps(sarif_log(audits), indent=2) + "\n",
    ".html": _html,
    ".json": lambda audits: json.dumps(audits, indent=2) + "\n",
}


def check_report_path(path: Path) -> None:
    """Refuse an unknown extension or a missing folder, before any run is audited."""
    if path.suffix.lower() not in _WRITERS:
        raise UsageError(f"cannot tell what to write to {path}", f"end it in {', '.join(_WRITERS)}")
    if not path.parent.is_dir():
        raise UsageError(f"there is no folder {path.parent} to write {path.name} in", "make it first")


def write_report(audits: Sequence[Judgement], path: Path) -> None:
    write_output(path, _WRITERS[path.suffix.lower()](audits).encode())
