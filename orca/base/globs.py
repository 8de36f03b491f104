"""Paths picked by patterns: in the syntax of .gitignore, or as the `--path` of a report."""

from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase

from orca.base.errors import UsageError

CACHES = (
    *("__pycache__/", "*.pyc", ".pytest_cache/", ".mypy_cache/", ".ruff_cache/", ".hypothesis/"),
    *(".cache/", ".eslintcache", "*.tsbuildinfo", ".DS_Store", "*.pid"),
)
"""Files that tools make for themselves, and that are nobody's work."""


def selects(pattern: str, path: str) -> bool:
    """Whether `pattern`, which is a file, a folder or a glob, matches the path."""
    return pattern == "." or f"{path}/".startswith(f"{pattern}/") or fnmatchcase(path, pattern)


def matcher(patterns: Iterable[str]) -> Callable[[str], bool]:
    """Build a test for relative paths. It uses the simple backend, as others refuse non-UTF-8 names."""
    from pathspec import GitIgnoreSpec  # slow to import, and most replays do not need it

    return GitIgnoreSpec.from_lines(patterns, backend="simple").match_file


def typed_globs(given: Iterable[str], flag: str) -> list[str]:
    """Validate a flag's patterns, and rewrite a leading `./` as gitignore's `/`."""
    globs = [given] if isinstance(given, str) else given
    anchored = [glob[1:] if glob.startswith("./") else glob for glob in globs]
    try:
        matcher(anchored)
    except ValueError as error:
        raise UsageError(f"{flag}: {error}", "write it as a line of .gitignore") from error
    return anchored
