"""Paths picked by patterns in the syntax of .gitignore."""

from collections.abc import Callable, Iterable

from orca.base.errors import UsageError


def matcher(patterns: Iterable[str]) -> Callable[[str], bool]:
    """Whether a relative path is picked. The faster backends refuse a name that is not UTF-8."""
    from pathspec import GitIgnoreSpec  # slow to load, and most replays have no path to ask about

    return GitIgnoreSpec.from_lines(patterns, backend="simple").match_file


def typed_globs(given: Iterable[str], flag: str) -> list[str]:
    """Check the patterns of a flag. What a shell calls `./x` is `/x` here."""
    globs = [given] if isinstance(given, str) else given
    anchored = [glob[1:] if glob.startswith("./") else glob for glob in globs]
    try:
        matcher(anchored)
    except ValueError as error:
        raise UsageError(f"{flag}: {error}", "write it as a line of .gitignore") from error
    return anchored
