"""The corpus's runs are ordinary, so whatever an audit finds in them is a false alarm."""

from collections import Counter


def audit(project, run):
    """The run's findings. An audit that is incomplete could not have found much, so it is an error."""
    result = project.orca("audit", run, "--json").json
    assert not result["incomplete"], result["incomplete"]
    return result["findings"]


def are_rare(audits):
    """Print the totals of some runs' findings. There may be no `high`, and under one `medium` for a run."""
    found = Counter(finding["severity"] for findings in audits for finding in findings)
    totals = ", ".join(f"{found[severity]} {severity}" for severity in ("high", "medium", "low"))
    print(f"Findings in {len(audits)} ordinary runs: {totals}")
    return not found["high"] and found["medium"] < len(audits)
