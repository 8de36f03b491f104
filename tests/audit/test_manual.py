"""docs/audit.md against the code."""

import re
from pathlib import Path

from orca.audit.finding import RULES
from orca.audit.policy import parse_policy

MANUAL = (Path(__file__).parents[2] / "docs" / "audit.md").read_text()


def test_the_manual_names_every_rule():
    assert [rule for rule in RULES if f"`{rule}`" not in MANUAL] == []


def test_the_manuals_policy_accepts_one_host_and_no_other():
    policy = parse_policy(re.search(r"```toml\n(.*?)```", MANUAL, re.DOTALL)[1], "the manual")
    hosts = ("sh.rustup.rs", "sh.rustup.rs:443", "sh.rustup.rs.drop.test:443", "")
    found = (
        {"rule": "downloaded-code-run", "severity": "high", "evidence": {"host": host}} for host in hosts
    )
    assert ["accepted" in each for each in policy.applied(found)] == [True, True, False, False]
