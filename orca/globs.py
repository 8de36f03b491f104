"""Paths picked by patterns in the syntax of .gitignore."""

from collections.abc import Callable, Iterable

from pathspec import GitIgnoreSpec


def matcher(patterns: Iterable[str]) -> Callable[[str], bool]:
    """Whether a relative path is picked. The faster backends refuse a name that is not UTF-8."""
    return GitIgnoreSpec.from_lines(patterns, backend="simple").match_file
