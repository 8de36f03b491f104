"""Pictures to paste into a chat or a pull request, as SVG or PNG."""
