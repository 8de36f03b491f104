"""The errors that users see: one line, a hint and an exit code.

OrcaError            1
├── UsageError       2
├── TimedOut       124
└── SandboxError   125
"""


class OrcaError(Exception):
    """Something that the user can put right. `hint` says how."""

    exit_code = 1

    def __init__(self, message: str, hint: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint


class UsageError(OrcaError):
    """Flags or arguments that make no sense together."""

    exit_code = 2


class TimedOut(OrcaError):
    """A time limit ran out."""

    exit_code = 124


class SandboxError(OrcaError):
    """The sandbox could not start, or was lost."""

    exit_code = 125
