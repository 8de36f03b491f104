"""Import a log of Claude Code: the time must grow with its size, and the memory must not."""

import json
import keyword
import random
import shutil
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

from benchmarks.pairs import MB, Line, cost_of, project_in
from tests.support.project import Project

_WORDS = [*keyword.kwlist, "self", "value", "total", "parse", "result", "path"]


def lines(folder: Path, megabytes: float = 100) -> Iterator[Line]:
    project = project_in(folder)
    (small, _), (large, peak) = (_imported(project, size) for size in (megabytes / 10, megabytes))
    what = f"a log of {megabytes:g} MB"
    yield Line(f"CPU to import {what}", f"One of {megabytes / 10:g} MB", [(large, small)], 12, "s")
    yield Line(f"Peak memory, importing {what}", "The limit", [(peak, 300)], 1, "MB")


def _imported(project: Project, megabytes: float) -> tuple[float, float]:
    """The seconds of CPU that the import takes, and the most memory that it holds."""
    log = project.home / "log.jsonl"
    with log.open("w") as file:
        for line in _conversation(project.dir):
            file.write(json.dumps(line) + "\n")
            if file.tell() > megabytes * MB:
                break
    shutil.rmtree(project.dir / ".orca", ignore_errors=True)
    cost = cost_of(project, "import", log)
    return cost.seconds, cost.megabytes


def _conversation(cwd: Path) -> Iterator[dict]:
    """One conversation with no compaction, in which every turn reads a new file of about 6 kB."""
    words, start = random.Random(0), datetime(2026, 1, 1, tzinfo=UTC)

    def line(number: int, role: str, content: object, **message: object) -> dict:
        place = {"uuid": f"{role}-{number}", "timestamp": (start + timedelta(seconds=number)).isoformat()}
        about = {"type": role, "sessionId": "benchmark", "version": "2.1.358", "cwd": str(cwd)}
        return about | place | {"message": {"role": role, "content": content, **message}}

    yield line(0, "user", "Read every file")
    for number in range(1, 1_000_000):
        path, call = f"{cwd}/module_{number}.py", f"toolu_{number}"
        text = "".join(" ".join(words.choices(_WORDS, k=10)) + "\n" for _ in range(100))
        use = {"type": "tool_use", "id": call, "name": "Read", "input": {"file_path": path}}
        reply = {
            "id": f"msg_{number}",
            "type": "message",
            "model": "claude-opus-4-6",
            "stop_reason": "tool_use",
        }
        yield line(number, "assistant", [use], **reply, usage={"input_tokens": 900, "output_tokens": 30})
        read = {"filePath": path, "content": text, "startLine": 1, "numLines": 100, "totalLines": 100}
        result = {"type": "tool_result", "tool_use_id": call, "content": text}
        yield line(number, "user", [result]) | {"toolUseResult": {"file": read}}
