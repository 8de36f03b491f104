"""The suite file: its keys, and the messages for one that is wrong."""

import shlex
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints, ValidationError
from pydantic_core import ErrorDetails

from orca.base.errors import OrcaError, UsageError

MAX_SUITE = 1 << 20
MAX_REPEAT = 1000
_PLAINLY = {
    "extra_forbidden": "there is no such key",
    "missing": "it is missing",
    "string_too_short": "it is empty",
    "string_pattern_mismatch": "it holds a NUL character",
    "dict_type": 'write it as a table, such as { "CLAUDE.md" = "other.md" }',
}

Words = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, pattern=r"^[^\x00]*$")]
Several = Annotated[list[Words], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]
Command = Annotated[
    list[Words], BeforeValidator(lambda value: shlex.split(value) if isinstance(value, str) else value)
]


def _file_table(value: object) -> object:
    """Read a path or a list of paths as a table, and undo TOML's reading of `CLAUDE.md` as a dotted key."""
    listed = [value] if isinstance(value, str) else value
    if isinstance(listed, list) and all(isinstance(path, str) for path in listed):
        return dict(zip(listed, listed, strict=True))
    if not isinstance(value, dict):
        return value
    table: dict[str, object] = {}
    for key, source in value.items():
        if isinstance(source, dict) and isinstance(inner := _file_table(source), dict):
            table |= {f"{key}.{rest}": name for rest, name in inner.items()}
        else:
            table[key] = source
    return table


Files = Annotated[dict[Words, Words], BeforeValidator(_file_table)]
"""For each path in the workdir, the file or folder to put there."""


class TaskSettings(BaseModel):
    """What a task may set, and what the top of the file may set for every task."""

    model_config = ConfigDict(extra="forbid", strict=True)

    from_seq: int | None = Field(default=None, alias="from", ge=0)
    setup: Words | None = None
    verify: Words | None = None
    verify_timeout: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    protect: Several = []
    hidden: Files = {}


class SuiteTask(TaskSettings):
    """A `[[task]]`. It has a `run` (a run id, `last` or a bundle), or else a `repo` and what to do there."""

    name: Words | None = None
    run: Words | None = None
    repo: Words | None = None
    commit: Words | None = None
    agent: Command = []
    prompt: Words | None = None


class SuiteVariant(BaseModel):
    """A `[[variant]]`."""

    model_config = ConfigDict(extra="forbid", strict=True)

    name: Words
    model: Words | None = None
    agent: Command = []
    prompt: Words | None = None
    files: Files = Field(default={}, alias="with")


class Suite(TaskSettings):
    """A suite file, in TOML. Its paths start from its own folder."""

    models: Several = []
    repeat: int = Field(default=1, ge=1, le=MAX_REPEAT)
    task: list[SuiteTask] = Field(min_length=1)
    variant: list[SuiteVariant] = []


def settings_from(flags: Mapping[str, object], protect: Sequence[str]) -> TaskSettings:
    """Validate command-line flags by the same rules as a suite's settings."""
    try:
        return TaskSettings.model_validate(
            {**flags, "protect": protect if isinstance(protect, str) else [*protect]}
        )
    except ValidationError as error:
        raise UsageError(f"--{_explain(error).replace('_', '-')}", "see `orca help compare`") from None


def load_suite(path: Path) -> Suite:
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
        raise OrcaError(f"{path}: {_explain(error)}", _known_keys(error)) from None


def _first(error: ValidationError) -> ErrorDetails:
    """Prefer an unknown key, since a typo also makes a key go missing."""
    return min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")


def _known_keys(error: ValidationError) -> str:
    tables: dict[object, type[BaseModel]] = {"task": SuiteTask, "variant": SuiteVariant}
    name = _first(error)["loc"][0]
    keys = [field.alias or key for key, field in tables.get(name, Suite).model_fields.items()]
    return f"{f'a [[{name}]]' if name in tables else 'a suite'} may have {', '.join(sorted(keys))}"


def _explain(error: ValidationError) -> str:
    first = _first(error)
    where = " ".join(str(part + 1) if isinstance(part, int) else part for part in first["loc"])
    if first["loc"] == ("task",) and first["type"] != "extra_forbidden":
        return "it has no [[task]] table"
    if first["loc"] == ("variant",):
        return "write each variant as a [[variant]] table"
    return f"{where}: {_PLAINLY.get(first['type'], first['msg'].removeprefix('Value error, '))}"
