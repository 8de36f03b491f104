"""Pictures to paste into a chat or a pull request, as SVG or PNG."""

from orca.report.cards.canvas import check_card_path, write_card
from orca.report.cards.comparison import compare_card
from orca.report.cards.runs import graph_card, run_card

__all__ = ["check_card_path", "compare_card", "graph_card", "run_card", "write_card"]
