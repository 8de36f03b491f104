"""Read a growing list without starting again each time, since each request resends the conversation."""

import sys
from collections.abc import Callable, Sequence
from operator import is_
from typing import Generic, Protocol, Self, TypeVar


class Copyable(Protocol):
    def copy(self) -> Self: ...


T = TypeVar("T")
S = TypeVar("S", bound=Copyable)


class Fold(Generic[T, S]):
    """Remembers the state that the last long list had reached, `unsettled` items before its end.

    By default no item is settled, and nothing is remembered.
    """

    def __init__(self, unsettled: int = sys.maxsize) -> None:
        self._unsettled = unsettled
        self._reached: tuple[Sequence[T], Callable[[T, S], None], S] | None = None

    def over(self, items: Sequence[T], step: Callable[[T, S], None], empty: S) -> S:
        """Put each item into the state. Those that the last list began with are skipped.

        They must be the very same objects, because equal JSON values can differ, as 1 and true do.
        """
        done, state, settled = 0, empty, max(len(items) - self._unsettled, 0)
        if self._reached:
            known, its_step, its_state = self._reached
            if its_step is step and len(known) <= settled and all(map(is_, known, items)):
                done, state = len(known), its_state.copy()
        for item in items[done:settled]:
            step(item, state)
        if settled > done:
            self._reached = items[:settled], step, state.copy()
        for item in items[settled:]:
            step(item, state)
        return state
