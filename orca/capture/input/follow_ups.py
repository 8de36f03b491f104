"""Give an agent with no interface several prompts, by starting it again for each."""

from collections.abc import Callable

from orca.capture.capture import CaptureContext
from orca.capture.input.agent_process import InputCapture
from orca.runtime.spec import Exit
from orca.trace.notes import FollowUp

NextArguments = Callable[[], list[str] | None]


class FollowUps(InputCapture):
    """Each time that the agent ends, starts it with the next arguments, until there are none."""

    def __init__(self, context: CaptureContext, next_arguments: NextArguments) -> None:
        super().__init__(context)
        self._next_arguments = next_arguments

    async def wait(self) -> Exit:
        """Wait for the last command's end."""
        ended = await self.process.wait()
        while (arguments := self._next_arguments()) is not None:
            await self.recorder.before_input()
            self.recorder.write(FollowUp(arguments=arguments))
            await self._spawn([self.context.launch.argv[0], *arguments])
            ended = await self.process.wait()
        return ended
