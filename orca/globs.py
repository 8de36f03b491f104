"""Paths picked by patterns in the syntax of .gitignore."""

from collections.abc import Callable, Iterable

from pathspec import GitIgnoreSpec


def matcher(patterns: Iterable[str]) -> Callable[[str], bool]:
    """Whether a relative path is picked. Its name need not be UTF-8, which pathspec's faster backends refuse."""
    return GitIgnoreSpec.from_lines(patterns, backend="simple").match_file
