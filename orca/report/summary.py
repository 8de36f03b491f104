"""The main facts of a run, for the viewer's header and for cards."""

import shlex
from collections.abc import Mapping
from typing import TypedDict

from orca.base.config import Price
from orca.base.text import printable
from orca.base.words import excerpt
from orca.report import content
from orca.report.usage import RunUsage, usage
from orca.trace.reader import Trace


class Summary(TypedDict):
    """`title` is the first prompt, or else the command. Every text is one safe line."""

    id: str
    title: str
    command: str
    agent: str
    model: str
    cwd: str
    branch: str
    started: str
    parent: str | None
    forkPoint: int | None
    exit: int | None
    ms: int
    turns: int
    usage: RunUsage


def summarize(trace: Trace, prices: Mapping[str, Price] | None = None) -> Summary:
    manifest, command = trace.manifest, shlex.join(trace.manifest.argv)
    exchanges = content.main_exchanges(trace)
    used = usage(trace, prices)
    for turn in used["turns"]:
        turn["model"] = line(turn["model"])
    return Summary(
        id=trace.run_id,
        title=line((exchanges and content.asked(trace, exchanges[0].request)) or command),
        command=line(command),
        agent=line(f"{manifest.adapter.id} {manifest.adapter.harness_version or ''}"),
        model=line(content.model_of_run(trace)),
        cwd=line(manifest.cwd),
        branch=line((manifest.git and manifest.git.branch) or ""),
        started=manifest.created_at,
        parent=manifest.parent_run,
        forkPoint=manifest.fork_point,
        exit=trace.exit_code,
        ms=max((event.mono_us for event in trace.events), default=0) // 1000,
        turns=trace.turns,
        usage=used,
    )


def line(text: str) -> str:
    """Shorten untrusted text to one printable line."""
    return printable(excerpt(text))
