"""`--fast`: answer a prefix's slow commands from the trace.

Every run notes what its slow commands did (`effects`). A fork asks of each whether that record shows it
safe to skip (`safety`), and if so restores its files and has the shim print its output (`answers`).
"""

from collections.abc import Iterator

from orca.capture.capture import Capture, CaptureContext
from orca.run.fast.effects import EffectsCapture
from orca.run.plan import Plan


def fast_captures(plan: Plan, context: CaptureContext) -> Iterator[Capture]:
    """The captures that `--fast` needs, in this run or in a later fork of it."""
    options = plan.options
    if options.sandbox and options.fs and options.shell:
        yield EffectsCapture(context)
        if options.fast and plan.parent and plan.fork and plan.may_restore_files:
            from orca.run.fast.answers import AnswersCapture

            yield AnswersCapture(context, plan.parent)
