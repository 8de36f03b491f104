"""The bug hunt of docs/first-run.md: Claude Code tidies a project and breaks its tests."""

from tests.support.origin import call, say
from tests.support.runs import record_claude

TASK = "Round totals to cents, then tidy up"
VERIFY = "python3 -m unittest -q"
SHOP = {
    ".gitignore": "__pycache__/\n",
    "README.md": "# Shop\n",
    "rates.txt": "DE 0.19\nFR 0.20\n",
    "todo.txt": "round totals\n",
    "shop.py": (
        "def rate(country):\n"
        '    with open("rates.txt") as lines:\n'
        "        return float(dict(map(str.split, lines))[country])\n\n\n"
        "def total(net, country):\n"
        "    return net * (1 + rate(country))\n"
    ),
    "test_shop.py": (
        "import unittest\n\nfrom shop import total\n\n\n"
        "class Totals(unittest.TestCase):\n"
        "    def test_tax(self):\n"
        '        self.assertAlmostEqual(total(100, "DE"), 119)\n'
    ),
}


def record_night(project):
    """Record the run, and return its id. Turn 4 deletes rates.txt without naming it."""
    project.write(SHOP)
    project.commit()
    shop = str(project.dir / "shop.py")
    formula = "net * (1 + rate(country))"
    script = [
        call("Read", {"file_path": shop}, "I will start with the code."),
        call(
            "Edit",
            {"file_path": shop, "old_string": formula, "new_string": f"round({formula}, 2)"},
            "total() needs rounding.",
        ),
        call("Bash", {"command": VERIFY}),
        call("Bash", {"command": "rm *.txt"}, "The tests pass. The text files are stale notes."),
        call("Bash", {"command": "echo 'Totals are rounded to cents.' >> README.md"}),
        call("Bash", {"command": VERIFY}, "One last check."),
        say("Totals are rounded, and the project is tidy."),
    ]
    return record_claude(project, script, task=TASK).json["runId"]
