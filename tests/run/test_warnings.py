"""A recording that is of no use names the real cause."""

from pathlib import Path
from types import SimpleNamespace

import pytest

from orca.base.options import Options
from orca.record.flow import Halt
from orca.record.recorder import Failure
from orca.run.plan import RunResult
from orca.run.record import warnings_about


def hints(**facts):
    outcome = RunResult("run_0123456789ab", Path(), **facts)
    return {log.event: log.hint for log in warnings_about(SimpleNamespace(options=Options()), outcome)}


@pytest.mark.parametrize(
    ("status", "halt", "cause"),
    [
        (401, None, "API key"),
        (404, None, "model's name"),
        (429, None, "rate limits"),
        (502, None, "upstream is up"),
        (400, Halt("refused", "it is a private address"), "orca refused them"),
    ],
)
def test_failed_calls_blame_the_key_only_if_it_was_turned_down(status, halt, cause):
    hint = hints(exchanges=2, failed_exchanges=2, last_failure=Failure(status, "no"), halt=halt)
    assert cause in hint["capture.errors"] and ("key" in hint["capture.errors"]) == (status == 401)


def test_no_calls_and_a_refused_host_point_to_that_host():
    assert "host that was refused" in hints(blocked=["localhost:11434"])["capture.empty"]
    assert "--tls-intercept" in hints()["capture.empty"]
