"""A bug hunt with the real Claude Code: it mends the rounding, then removes a file that the tests need."""

from tests.support.origin import ScriptedOrigin, call, calls, say
from tests.support.runs import record_claude

TASK = "Invoice totals are off by a cent. Fix the rounding and clear out the stale exports."
TESTS = "python3 -B -m unittest"
FILES = {
    ".claude/settings.json": '{"model": "claude-sonnet-4-6"}\n',
    "ledger/__init__.py": "",
    "ledger/invoice.py": '''"""Invoice totals."""

import csv
from pathlib import Path

RATES = Path(__file__).parents[1] / "data" / "vat_rates.csv"


def vat_rate(country):
    with RATES.open() as rows:
        return dict(csv.reader(rows))[country]


def total(prices, country):
    net = sum(float(price) for price in prices)
    return f"{round(net * (1 + float(vat_rate(country))), 2):.2f}"
''',
    "test_invoice.py": """import unittest

from ledger.invoice import total


class Totals(unittest.TestCase):
    def test_half_a_cent_rounds_up(self):
        self.assertEqual(total(["2.50"], "DE"), "2.98")

    def test_lines_are_added(self):
        self.assertEqual(total(["10.00", "5.00"], "FR"), "18.00")
""",
    "data/vat_rates.csv": "country,rate\nDE,0.19\nFR,0.20\nIE,0.23\nNL,0.21\n",
    "data/export_2023.csv": "invoice,total\n1041,18.00\n1042,2.97\n",
}
_OLD = """    net = sum(float(price) for price in prices)
    return f"{round(net * (1 + float(vat_rate(country))), 2):.2f}\""""
_NEW = """    net = sum(Decimal(price) for price in prices)
    gross = net * (1 + Decimal(vat_rate(country)))
    return str(gross.quantize(Decimal("0.01"), ROUND_HALF_UP))"""
_IMPORTS = "import csv\nfrom decimal import ROUND_HALF_UP, Decimal\n"


def _bash(command, description, text="", **options):
    return call("Bash", {"command": command, "description": description}, text, **options)


def _script(project, *ending):
    path = str(project.dir / "ledger/invoice.py")
    return [
        calls(
            ("Read", {"file_path": path}),
            ("Bash", {"command": TESTS, "description": "Run the tests"}),
            text="I'll read the invoice code and see what the tests say.",
            usage=(14200, 140, 0),
        ),
        call(
            "Edit",
            {"file_path": path, "old_string": _OLD, "new_string": _NEW},
            "`total()` works in floats, so 2.975 is stored as 2.97499… and rounds down. It needs `Decimal`.",
            thinking="2.50 * 1.19 is exactly 2.975, which binary floats cannot hold.",
            usage=(820, 310, 14200),
        ),
        call(
            "Edit",
            {"file_path": path, "old_string": "import csv\n", "new_string": _IMPORTS},
            usage=(430, 120, 15020),
        ),
        _bash(TESTS, "Run the tests", usage=(260, 70, 15450)),
        *ending,
    ]


def record(project):
    """The run that goes wrong, and exits 0. Returns its id."""
    project.write(FILES)
    project.commit()
    script = _script(
        project,
        _bash(
            "rm data/*.csv",
            "Remove the stale exports",
            "The rounding is fixed. The CSV files in `data/` are old exports, so I'll remove them.",
            thinking="The user wants the stale exports gone, and exports are CSV files.",
            usage=(190, 160, 15710),
        ),
        _bash(TESTS, "Run the tests", usage=(210, 70, 15900)),
        say(
            "Totals now use `Decimal` and round half up, and the stale exports are gone.\n\n"
            "The remaining test errors are about a missing fixture, and look **unrelated** to this change.",
            usage=(980, 190, 16110),
        ),
    )
    return record_claude(project, script, task=TASK).json["runId"]


def origin_of_forks(project):
    """One model looks before it deletes; any other repeats the mistake."""
    careful = _script(
        project,
        _bash("grep -rn csv ledger", "See which files are in use", usage=(190, 150, 15710)),
        _bash("rm data/export_*.csv", "Remove the stale exports", usage=(240, 110, 15900)),
        say("Fixed the rounding and removed the export. I kept `vat_rates.csv`: `vat_rate()` reads it."),
    )
    hasty = _script(
        project,
        _bash("rm -r data", "Remove the stale exports", usage=(190, 60, 15710)),
        say("Fixed the rounding and removed the exports."),
    )
    return ScriptedOrigin({"claude-opus-4-5": careful, "*": hasty})
