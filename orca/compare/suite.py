"""A suite file: TOML that gives each run its fork point and its commands."""

import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints, ValidationError

from orca.base.errors import OrcaError, UsageError

MAX_SUITE = 1 << 20
MAX_REPEAT = 1000
_HINT = "each [[task]] needs `run`, and may have name, from, setup, verify, verify_timeout and protect"
_PLAINLY = {
    "extra_forbidden": "there is no such key",
    "missing": "it is missing",
    "string_too_short": "it is empty",
    "string_pattern_mismatch": "it holds a NUL character",
}

Words = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, pattern=r"^[^\x00]*$")]
Several = Annotated[list[Words], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]


class TaskSettings(BaseModel):
    """What a task may set, and what the top of the file may set for every task."""

    model_config = ConfigDict(extra="forbid", strict=True)

    from_seq: int | None = Field(default=None, alias="from", ge=0)
    setup: Words | None = None
    verify: Words | None = None
    verify_timeout: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    protect: Several = []


class SuiteTask(TaskSettings):
    """A `[[task]]`. `run` is a run id, `last`, or the path of a bundle from the suite's folder."""

    run: Words
    name: Words | None = None


class Suite(TaskSettings):
    """The whole file."""

    models: Several = []
    repeat: int = Field(default=1, ge=1, le=MAX_REPEAT)
    task: list[SuiteTask] = Field(min_length=1)


def settings_from(flags: Mapping[str, object], protect: Sequence[str]) -> TaskSettings:
    """Validate command-line flags by the same rules as a suite's settings."""
    try:
        return TaskSettings.model_validate(
            {**flags, "protect": protect if isinstance(protect, str) else [*protect]}
        )
    except ValidationError as error:
        raise UsageError(f"--{_explain(error).replace('_', '-')}", "see `orca help compare`") from None


def load_suite(path: Path) -> Suite:
    """Read and check a suite file."""
    try:
        if path.stat().st_size > MAX_SUITE:
            raise OrcaError(f"{path} is over {MAX_SUITE >> 20} MiB", "split the suite")
        return Suite.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except OSError as error:
        raise OrcaError(f"cannot read {path}: {error.strerror}", "check the path") from error
    except UnicodeDecodeError as error:
        raise OrcaError(f"{path} is not UTF-8", "save it as UTF-8") from error
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise OrcaError(f"{path} is not TOML: {error}", "mend it there") from error
    except ValidationError as error:
        raise OrcaError(f"{path}: {_explain(error)}", _HINT) from None


def _explain(error: ValidationError) -> str:
    """Describe one validation error. Prefer an unknown key, since a typo also makes a key go missing."""
    first = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
    where = " ".join(str(part + 1) if isinstance(part, int) else part for part in first["loc"])
    if first["loc"] == ("task",) and first["type"] != "extra_forbidden":
        return "it has no [[task]] table"
    return f"{where}: {_PLAINLY.get(first['type'], first['msg'])}"
