"""The rules of `.gitignore` files, applied one folder at a time as git applies them. No I/O.

An agent can write these files, so their patterns run on RE2, which takes linear time on any of them.
"""

import codecs
import functools
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from orca.base.errors import OrcaError

IGNORE_FILE = b".gitignore"
MAX_IGNORE_FILE = 1 << 20

_TOKEN = re.compile(rb"\*+|\[[!^]?+\]?+(?:\[:[a-z]+:\]|\\.|[^]\\])*+\]|\\.|.", re.DOTALL)
_MEMBER = re.compile(rb"(\[:[a-z]+:\])|(\\.|.)(?:-(\\.|.))?", re.DOTALL)
_TRAILING_SPACES = re.compile(rb"((?:\\.|[^\\ ]| ++(?!\Z))*+) *", re.DOTALL)
_NAMED_CLASS = re.compile(
    rb"\[:(alnum|alpha|blank|cntrl|digit|graph|lower|print|punct|space|upper|xdigit):\]"
)

Rules = tuple[tuple[bytes, bytes], ...]
"""The prefix and text of each ignore file in force, outermost first."""


class _Pattern(NamedTuple):
    negated: bool
    anchored: bool
    glob: bytes
    folder_only: bool


def is_ignored(rules: Rules, path: bytes, is_folder: bool) -> bool:
    """Whether a rule ignores `path` itself. The caller must check its parent folders separately."""
    for prefix, text in reversed(rules):
        verdict = _matcher(text)(path[len(prefix) :] + (b"/" if is_folder else b""))
        if verdict is not None:
            return verdict
    return False


def rebase(text: bytes, prefix: bytes) -> bytes:
    """An ignore file's rules, rewritten to mean the same from within its subfolder `prefix`."""
    lines = []
    for pattern in _patterns(text):
        globs = [pattern.glob]
        if pattern.anchored:
            rests = {tuple(pattern.glob.split(b"/"))}
            for name in filter(None, prefix.split(b"/")):
                rests = {after for rest in rests for after in _step(rest, name)}
            globs = [b"/" + b"/".join(rest) for rest in sorted(rests) if rest]
        lines += [b"!" * pattern.negated + glob + b"/" * pattern.folder_only + b"\n" for glob in globs]
    return b"".join(lines)


def nest(text: bytes, prefix: bytes) -> bytes:
    """The rules of the ignore file in the subfolder `prefix`, rewritten to mean the same from the top."""
    return b"".join(
        b"!" * each.negated
        + (literal(prefix) + b"**/" * (not each.anchored) + each.glob + b"/" * each.folder_only + b"\n")
        for each in _patterns(text)
    )


def literal(path: bytes) -> bytes:
    """A pattern that matches only this path."""
    return b"/" + re.sub(rb"[][*?\\ ]", rb"\\\g<0>", path).replace(b"\n", b"?")


def _step(segments: tuple[bytes, ...], name: bytes) -> Iterator[tuple[bytes, ...]]:
    """What may remain of a pattern once it has matched the folder `name`."""
    for index, segment in enumerate(segments):
        if segment == b"**":
            yield segments[index:]
            continue
        if _matcher(b"/" + segment)(name):
            yield segments[index + 1 :]
        return


def _patterns(text: bytes) -> Iterator[_Pattern]:
    for raw in text.removeprefix(codecs.BOM_UTF8).split(b"\n"):
        trimmed = _TRAILING_SPACES.fullmatch(raw.removesuffix(b"\r"))
        if trimmed is None or raw.startswith(b"#"):
            continue
        line = trimmed[1]
        glob = line.removeprefix(b"!").removesuffix(b"/")
        if glob.removeprefix(b"/"):
            yield _Pattern(line.startswith(b"!"), b"/" in glob, glob.removeprefix(b"/"), line.endswith(b"/"))


@functools.lru_cache(maxsize=256)
def _matcher(text: bytes) -> Callable[[bytes], bool | None]:
    """A function that says whether a path is ignored, or None if no rule names it."""
    import re2

    options = re2.Options()
    options.encoding, options.dot_nl, options.log_errors = re2.Options.Encoding.LATIN1, True, False
    options.max_mem = 64 << 20
    expressions = re2.Set.FullMatchSet(options)
    verdicts = []
    for pattern in _patterns(text):
        if (expression := _translate(pattern)) is not None:
            expressions.Add(expression)
            verdicts.append(not pattern.negated)
    try:
        expressions.Compile()
    except re2.error as error:
        raise OrcaError("a .gitignore file has too many patterns", "shorten it") from error

    def match(path: bytes) -> bool | None:
        found: list[int] | None = expressions.Match(path)
        return verdicts[max(found)] if found else None

    return match


def _translate(pattern: _Pattern) -> bytes | None:
    """The pattern as an expression over a path that ends in `/` if it is a folder. None if it is invalid."""
    tokens = _TOKEN.findall(pattern.glob)
    out = [b"" if pattern.anchored else b"(?:.*/)?"]
    for index, token in enumerate(tokens):
        before, after = tokens[index - 1] if index else b"/", b"".join(tokens[index + 1 : index + 2])
        if out[-1] == b"(?:.+/)?" and token == b"/" and before != b"/":
            continue
        if token.startswith(b"**") and pattern.anchored and before == b"/" and after in (b"/", b""):
            out.append(b"(?:.+/)?" if after else b".*[^/]")
        elif token.startswith(b"*"):
            out.append(b"[^/]+" if before == b"/" and not after else b"[^/]*")
        elif token == b"?":
            out.append(b"[^/]")
        elif token == b"[" or (token.startswith(b"[") and not (token := _bracket(token))):
            return None
        else:
            out.append(token if token.startswith(b"[") else b"\\x%02x" % token[-1])
    return b"".join(out) + (b"/" if pattern.folder_only else b"/?")


def _bracket(token: bytes) -> bytes:
    negated = token[1:2] in (b"!", b"^")
    members: set[int] = set()
    for named, low, high in _MEMBER.findall(token[1 + negated : -1]):
        if not named:
            members |= {low[-1], *range(low[-1], (high or low)[-1] + 1)}
        elif _NAMED_CLASS.fullmatch(named):
            members |= _named_class(named)
        else:
            return b""
    members = (set(range(256)) - members if negated else members) - {ord("/")}
    return b"[%s]" % b"".join(b"\\x%02x" % byte for byte in sorted(members)) if members else b""


@functools.cache
def _named_class(name: bytes) -> frozenset[int]:
    import re2

    return frozenset(b"".join(re2.findall(b"[%s]" % name, bytes(range(128)))))
