"""Secrets that are known by their form: vendors' keys, private key blocks, credentials in URLs."""

import re
from collections.abc import Iterator

from orca.redact.names import URL_PARAMETER

Span = tuple[int, int, str]
"""Start, end and kind of a secret."""

# Each pattern begins with a literal, which `re` finds quickly, and consumes what it has looked at,
# so that no input is read twice. Where there is a group, a match without it is no secret.
_KEYS = {
    "jwt": r"eyJ[\w-]{7,}+(\.[\w-]{10,}+\.[\w-]{10,}+)?",
    "github_token": r"g(?:h[posur]_[A-Za-z0-9]{20,}|ithub_pat_\w{20,})",
    "aws_access_key_id": r"AKIA[A-Z0-9]{16}",
    "slack_token": r"xox[baprs]-[A-Za-z0-9-]{10,}",
    "google_api_key": r"AIza[\w-]{35}",
    # Not inside a word such as "task-", though it may follow %20 or a terminal's colour code.
    "sk_api_key": r"sk-(?:(?<![A-Za-z0-9]sk-)|(?<=%[0-9A-F]{2}sk-)|(?<=[\d\[]msk-)|(?=ant-))[\w-]{16,}",
}
KINDS = (*_KEYS, "private_key", "url_credential")
_KEY_PATTERNS = [(kind, re.compile(pattern, re.ASCII)) for kind, pattern in _KEYS.items()]

_KEY_MARKER = re.compile(r"-----(BEGIN|END) [A-Z0-9 ]{0,24}PRIVATE KEY(?: BLOCK)?-----")
_BASE64_WORD = re.compile(r"[A-Za-z0-9+/=]+")
_KEY_LINE = 32  # a word of this length is a line of the key
_KEY_GAP = 200  # room between such lines for headers, line numbers and quotes

USER_OF_URL = re.compile(r"[A-Za-z][\w+.-]*://([^/?#:@<]*+)(?!<)(?=[^/?#]*@)")
_USERINFO = re.compile(r"://([^\s/?#\"<>`\\]++)")
_PARAMETER = re.compile(rf"[?&;#]{URL_PARAMETER}=([^\s&#\"'<>`\\(),;\]]++)", re.IGNORECASE | re.ASCII)
_URL_QUERY = re.compile(r"[?#][^\s\"'<>`]++")
_TEMPLATE = re.compile(r"[$%]?[{(]|\$[A-Z_]+\Z|%s\Z|\*+\Z|\.\.\.")
_USER_NAME = 20  # userinfo without a password is a token from this length on; "git@" is not


def keys(text: str) -> Iterator[Span]:
    """Private key blocks and vendors' keys. The spans may overlap."""
    if "PRIVATE KEY" in text:
        yield from _private_keys(text)
    for kind, pattern in _KEY_PATTERNS:
        for match in pattern.finditer(text):
            if match.lastindex or not pattern.groups:
                yield match.start(), match.end(), kind


def url_credentials(text: str) -> Iterator[Span]:
    """Passwords before a URL's host, and the values of query parameters with a secret's name."""
    for match in _USERINFO.finditer(text) if "@" in text else ():
        userinfo = match[1].rpartition("@")[0]
        user, _, password = userinfo.partition(":")
        start = match.start(1)
        if len(user) >= _USER_NAME and "\0" not in user and not _TEMPLATE.match(user):
            yield start, start + len(user), "url_credential"
        if password and not _TEMPLATE.match(password):
            yield start + len(user) + 1, start + len(userinfo), "url_credential"
    for query in _URL_QUERY.finditer(text) if "=" in text else ():
        for match in _PARAMETER.finditer(text, *query.span()):
            if not _TEMPLATE.match(match[1]):
                yield *match.span(1), "url_credential"


def _private_keys(text: str) -> Iterator[Span]:
    """Each line of a block is a secret of its own.

    A key then has the same placeholders whether it is indented, numbered by a file viewer or
    written on one line with escapes, and can be restored into any of these forms.
    """
    markers = list(_KEY_MARKER.finditer(text))
    for begin, following in zip(markers, [*markers[1:], None], strict=False):
        if begin[1] == "BEGIN":
            end = following if following and following[1] == "END" else None
            lines = _key_lines(text, begin.end(), following.start() if following else len(text), end)
            if lines:
                yield from ((*line, "private_key") for line in [begin.span(), *lines])


def _key_lines(text: str, start: int, limit: int, end: re.Match[str] | None) -> list[tuple[int, int]]:
    """The block's lines after its first. Code that only mentions the markers has none."""
    lines: list[tuple[int, int]] = []
    rest: list[tuple[int, int]] = []  # short words since the last full line
    reached = start
    for word in _BASE64_WORD.finditer(text, start, limit):
        if word.start() - reached > _KEY_GAP:
            return lines
        if len(word[0]) >= _KEY_LINE:
            lines.append(word.span())
            reached, rest = word.end(), []
        elif len(word[0]) >= 4 and not word[0].isdigit():
            rest.append(word.span())
    if not lines and _BASE64_WORD.sub("", text[start:limit]).strip():
        return []
    if end:
        return [*lines, *rest, end.span()] if lines or rest else []
    return lines + rest[:1] if lines or len(rest) == 1 else []
