"""A fork's caps on turns and cost. No I/O."""

from collections.abc import Callable
from dataclasses import dataclass

from orca.wire.model import Usage


@dataclass
class Budget:
    """Counts live calls and their cost. Cost is known only afterwards, so open calls can pass the cap."""

    max_turns: int | None
    max_cost: float | None
    price: Callable[[str, Usage, str], float | None] = lambda model, usage, url: None
    """The cost of a call, given its model, its usage and its server's URL."""
    lenient: bool = False
    """Let through the calls whose cost cannot be known, and cap the rest."""
    turns: int = 0
    spent: float = 0.0
    _unknown: str | None = None

    @property
    def used_up(self) -> bool:
        """Whether a cap was reached, as opposed to being impossible to keep."""
        turns, cost = self.max_turns, self.max_cost
        return (turns is not None and self.turns >= turns) or (cost is not None and self.spent >= cost)

    def admit(self, model: str | None, url: str = "") -> str | None:
        """Count one live call, or say why it may not be made. One with no `model` is never priced."""
        if self.max_turns is not None and self.turns >= self.max_turns:
            return f"it reached --max-turns {self.max_turns}"
        if self.max_cost is not None:
            if model is not None and self.price(model, Usage(), url) is None and not self.lenient:
                return f"{model} has no known price, so --max-cost cannot hold"
            if self._unknown and not self.lenient:
                return f"{self._unknown} reported no usage, so --max-cost cannot hold"
            if self.spent >= self.max_cost:
                return f"it reached --max-cost {self.max_cost:g} (${self.spent:.4f} spent)"
        self.turns += 1
        return None

    def charge(self, model: str, usage: Usage | None, url: str = "") -> None:
        """Add what an answered call used."""
        if usage is None:
            self._unknown = model
        elif self.max_cost is not None:
            self.spent += self.price(model, usage, url) or 0.0
