"""Read a growing list without starting again each time, since each request resends the conversation."""

from collections import deque
from collections.abc import Callable, Sequence
from operator import is_
from typing import Generic, NamedTuple, Protocol, Self, TypeVar

_THREADS = 6  # an agent and its subagents take turns


class Copyable(Protocol):
    def copy(self) -> Self: ...


T = TypeVar("T")
S = TypeVar("S", bound=Copyable)


class _Reached(NamedTuple, Generic[T, S]):
    items: Sequence[T]
    step: Callable[[T, S], None]
    state: S


class Folds(Generic[T, S]):
    """Remembers the state that the latest lists had reached, `unsettled` items before their end."""

    def __init__(self, unsettled: int) -> None:
        self._unsettled = unsettled
        self._latest: deque[_Reached[T, S]] = deque(maxlen=_THREADS)

    def over(self, items: Sequence[T], step: Callable[[T, S], None], empty: S) -> S:
        """Put each item into the state. Those that an earlier list began with are skipped.

        They must be the very same objects, because equal JSON values can differ, as 1 and true do.
        """
        done, state, settled = 0, empty, len(items) - self._unsettled
        for place, known in enumerate(self._latest):
            if known.step is step and len(known.items) <= settled and all(map(is_, known.items, items)):
                del self._latest[place]
                done, state = len(known.items), known.state
                break
        if settled > 0:
            for item in items[done:settled]:
                step(item, state)
            self._latest.appendleft(_Reached(items[:settled], step, state.copy()))
        for item in items[max(settled, 0) :]:
            step(item, state)
        return state
