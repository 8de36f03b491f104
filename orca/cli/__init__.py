"""The command line: thin typer commands over `orca.api`."""

import gc
import io
import os
import signal
import sys
import traceback
from importlib import import_module

import typer

from orca.base.errors import OrcaError, UsageError
from orca.base.log import Log
from orca.cli.app import app
from orca.cli.commands import modules_for
from orca.cli.console import Console, discard

INTERRUPTED, READER_LEFT = 128 + signal.SIGINT, 128 + signal.SIGPIPE


def main() -> None:
    """The `orca` program."""
    _reopen_closed_streams()
    # A script's background job starts with SIGINT ignored, and then nothing but SIGKILL would end it.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for ending in (signal.SIGTERM, signal.SIGHUP):  # end as tidily as on Ctrl-C
        signal.signal(ending, lambda number, frame: signal.raise_signal(signal.SIGINT))
    if isinstance(sys.stdout, io.TextIOWrapper):  # a locale may lack a character that a trace holds
        sys.stdout.reconfigure(errors="backslashreplace")
    gc.set_threshold(20_000)  # imports and parsed requests make many objects and few cycles
    code = run(sys.argv[1:])
    gc.freeze()  # or Python looks through them all on its way out
    sys.exit(code)


def run(argv: list[str]) -> int:
    """Run one command line and return its exit code. Every failure is one line and a hint."""
    wanted = next((word.strip("-") for word in argv if word == "--version" or word[:1] != "-"), None)
    for module in modules_for(wanted):
        import_module(f"orca.cli.{module}")
    console = Console(argv)
    try:
        code = app(argv, prog_name="orca", standalone_mode=False, obj=console)
        sys.stdout.flush()
        return READER_LEFT if console.reader_left else int(code or 0)
    except (KeyboardInterrupt, typer.Abort):
        return INTERRUPTED
    except BrokenPipeError:
        discard(sys.stdout)
        return READER_LEFT
    except OrcaError as error:
        return READER_LEFT if console.reader_left else _fail(console, error)
    except typer.TyperException as error:
        return _fail(console, UsageError(error.format_message(), "see `orca help [COMMAND]`"))
    except OSError as error:
        return _fail(console, OrcaError(str(error), "check the path, its permissions and the free space"))
    except Exception as error:
        hint = "this is a bug in orca; run again with --verbose and report the traceback"
        return _fail(console, OrcaError(f"{type(error).__name__}: {error}", hint))


def _reopen_closed_streams() -> None:
    """After `>&-`, the first file that orca opens would become its stdout, and be printed into."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115 - it takes the lowest free descriptor


def _fail(console: Console, error: OrcaError) -> int:
    if console.verbose:
        traceback.print_exc()
    console.log(Log("error", "error", error.message, error.hint))
    console.result({"error": {"message": error.message, "hint": error.hint}})
    return error.exit_code
