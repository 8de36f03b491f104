"""Put the user's terminal in raw mode and pass its input to the agent."""

import asyncio
import os
import signal
import termios
import tty
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

STDIN, STDOUT = 0, 1


def has_terminal() -> bool:
    """Whether input and output are a terminal, and orca is not a background job on it."""
    try:
        return os.isatty(STDOUT) and os.tcgetpgrp(STDIN) == os.getpgrp()
    except OSError:
        return os.isatty(STDIN)  # Not our controlling terminal, so job control does not apply.


def size() -> tuple[int, int]:
    """Rows and columns. A terminal that was never given a size counts as 24 by 80."""
    columns, rows = os.get_terminal_size(STDIN)
    return rows or 24, columns or 80


@contextmanager
def raw_terminal(
    on_input: Callable[[bytes], object], on_resize: Callable[[int, int], object]
) -> Iterator[None]:
    """Hand every key, Ctrl-C too, to `on_input`, and each new (rows, columns) to `on_resize`."""
    loop = asyncio.get_running_loop()

    def read() -> None:
        try:
            data = os.read(STDIN, 65536)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if data:
            on_input(data)
        else:
            loop.remove_reader(STDIN)

    modes = termios.tcgetattr(STDIN)
    tty.setraw(STDIN, termios.TCSADRAIN)  # The default would discard what was typed ahead.
    try:
        loop.add_reader(STDIN, read)
        loop.add_signal_handler(signal.SIGWINCH, lambda: on_resize(*size()))
        yield
    finally:
        loop.remove_signal_handler(signal.SIGWINCH)
        loop.remove_reader(STDIN)
        with suppress(termios.error):  # The terminal may have hung up.
            termios.tcsetattr(STDIN, termios.TCSADRAIN, modes)
