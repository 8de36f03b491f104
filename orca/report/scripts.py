"""Guess from a command's text which files it touches. The text is matched by patterns, and never run."""

import posixpath
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

_READERS = "cd|cat|ls|grep|rg|head|tail|wc|pwd|echo|sleep|true|git (?:status|diff|log|show)"
_READING = re.compile(rf"\s*(?:(?:{_READERS})(?:\s[^>`(]*)?)?")
_WRITES_NOTHING = re.compile(r"[0-9&]?>(?:&[0-9]|\s*/dev/null\b)")
_QUOTED = re.compile(r"""'[^']*'|"[^"]*"|<<.*""", re.DOTALL)
_DETACHING = re.compile(r"(?<![&>|])&(?![&>])|\bsetsid\b")
_WORD = re.compile(r"""[^\s'"`;|&<>(),=:\\]+""")
_GLOB = re.compile(r"[*?]|\[.+]")
_MAX_PATTERNS = 100
_MAX_WORD = 200


def only_reads(script: str) -> bool:
    """Whether every command in the script is known to write no file."""
    return all(map(_READING.fullmatch, re.split(r"[;|&\n]", _WRITES_NOTHING.sub("", script))))


def less_reading(script: str) -> str:
    """Remove the pipelines that only read. A `cd` stays, since it says where the others work."""
    pipelines = re.split(r"&&|\|\||[;\n]", script)
    return "\n".join(each for each in pipelines if each.split()[:1] == ["cd"] or not only_reads(each))


def detaches(script: str) -> bool:
    """Whether the script leaves a background process running."""
    bare = _QUOTED.sub("", script)
    return bool(_DETACHING.search(bare)) and not re.search(r"\bwait\b", bare)


class Mentions:
    """The paths that a text names. Globs count only in `script`, since a file's content expands none."""

    def __init__(self, text: str, script: str) -> None:
        self._text = text
        self._words = set(_words(text))
        unquoted = set(_words(_QUOTED.sub(" ", script)))  # `SELECT *` and `2 * 3` expand to nothing
        globs = {word for word in _words(script) if len(word) < _MAX_WORD and _GLOB.search(word)}
        self._patterns = sorted(word for word in globs if word.strip("*?") or word in unquoted)[
            :_MAX_PATTERNS
        ]

    def evidence(self, cwd: str, path: str) -> str:
        """How the text refers to a path, or nothing if it does not."""
        absolute, name = posixpath.join(cwd, path), posixpath.basename(path)
        spelled = path in self._text and (not _WORD.fullmatch(path) or absolute in self._text)
        if spelled or path in self._words or absolute in self._words:
            return "names the path"
        for pattern in self._patterns:
            if any(fnmatchcase(form, pattern) for form in (path, name, absolute)):
                return f"{pattern} matches the path"
        folder = posixpath.dirname(path)
        while folder.strip("/"):
            if folder in self._words or posixpath.join(cwd, folder) in self._words:
                return f"names its folder {folder}"
            folder = posixpath.dirname(folder)
        return ""


def _words(text: str) -> Iterator[str]:
    return map(posixpath.normpath, _WORD.findall(text))
