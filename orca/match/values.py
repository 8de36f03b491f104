"""Decide whether two versions of a line differ only in values that change from run to run.

The patterns of drift.py know a value by its form. Here a value is known by how its two versions look
together, or by the command that printed it. An outcome, such as a count of failures, is never a value.
"""

import re
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from orca.match.drift import PID, PORT, SECRET, Drift
from orca.match.results import shared_ends
from orca.match.rules import Masked
from orca.redact.entropy import bits_per_character
from orca.redact.placeholder import PLACEHOLDER
from orca.redact.restoration import fits_cue

RANDOM = Drift("random name", "", maps=True)
HASH = Drift("hash", "", maps=True)
NUMBER = Drift("random number", "", maps=True, cue=r"[A-Za-z][-_./]\0")
_KNOWN = Drift("id", "")

# What in a command shows that it prints such a number.
_PRINTS = {
    PID: re.compile(
        r"\$\{?(?:[!$]|BASHPID|PPID)(?![\"}]* *>)|\b(?:pgrep|pidof|fuser)\b(?! -\w*c)|\bjobs -\w*p"
        r"|\blsof -\w*t|\bps\b[^|;&]*-o +pid|getp?pid|\bcat \S*pid\b|\w\.pid *[),]|\$\{?\w*(?:PID|pid)"
    ),
    PORT: re.compile(r"getsockname|server_(?:port|address)|\.port\b|\bcat \S*port\b|\$\{?\w*PORT"),
    NUMBER: re.compile(r"\$\{?S?RANDOM|%N|\brandom\.rand|Math\.random|\bshuf -i"),
}
_STATEMENT = re.compile(r"[;&\n]|\|\||\\n")
_ECHOES = re.compile(r"\b(?:echo|printf?|console\.log)\b|\bcat \S*(?i:pid|port)_?(?i:file)")
_COUNTS = re.compile(r"\| *(?:wc\b|grep -\w*c)")
_VARIABLE = re.compile(r"\$\{?(\w+|[!$])")
_ASSIGNED = re.compile(r"\b(\w+)=\\?\"?(\$(?:[!$]|[A-Z]+\b))")
_IN_NAME = re.compile(r"\w[-_]\$\{?(?:\$|\w*PID|S?RANDOM)")
_LISTS_PIDS = re.compile(r"\b(?:pgrep|pidof|fuser|jobs|lsof|ps) ")
_MAKES_NAMES = re.compile(r"mk[sd]?temp|[Tt]emp(?:orary|file)|urandom|\b(?:random|secrets)\.|\brand\b")
_DRAWS = re.compile(r"\bopenssl rand\b|/dev/u?random\b|\b(?:urandom|rand(?:om_?)?[Bb]ytes|token_\w+)\(")
_ENCODES = re.compile(r"(?i)base64|b64|urlsafe")
_BASE64 = re.compile(r"((?:[\w+/-]|<secret:high_entropy:\w{8}>)++(?:={1,2}(?![\w<+/=-]))?)", re.ASCII)
_TEMPORARY = re.compile(r"(?i)te?mp\b|\bte?mp")
_PLAIN_WORD = re.compile(r"(?:[A-Z]+|[A-Z]?[a-z]+)[-_]?\d*")  # or a code, such as E501
_FREE_PORTS = range(32768, 65536)
_LONG_NUMBER = 7  # digits; such a number is not mistaken for another

_OUTCOME = (
    r"(?:pass(?:ed|es|ing)?|fail(?:ed|s|ures?|ing)?|errors?|warnings?|skipped|ignored|tests?|problems?"
    r"|files?|lines?|bytes?|items?|match(?:es)?|rows?|total|count)"
)
_IS_OUTCOME = rf"(?i)\0(?:%|\s+{_OUTCOME}\b)|\b(?:{_OUTCOME}|exit|code|status|ran|found)[\"':= _]{{1,4}}\0"
_NUMBER = re.compile(r"(?<![\w.:])\d{2,19}(?![\w:]|\.\d)")
_PIECE = re.compile(r"\\[nrt]|[\w+-]+|\S", re.ASCII)
_WORD = re.compile(r"([A-Za-z0-9]+)")
_HEX = re.compile(r"[0-9a-f]{6,}|[0-9A-F]{8,}")
_CHECKSUM = re.compile(r"^[0-9a-f]{32,} [ *](?!-(?:\\n)?$)\S|^[A-Z\d-]+ ?\((?!stdin).+\) ?= |^\[file ")
_SUMS = re.compile(r"\b(?:md5|sha\d*|b2|ck)sum\b|hexdigest|hash-object|\bdgst\b")
_VARIES = re.compile(r"(?i)\bdate\b|random|uuid|\btime\(")
_TEMPLATE = re.compile(r"\bmktemp\b[^;&|\n]{0,200}?([\w.-]{0,80}?)(X{3,})")
_NO_VALUE = re.compile(r"(?i)undefined|unavailable|not.?(?:set|found)|missing|error")
# Test runners leave these out for what was quick.
_QUICK = re.compile(r" \(⟦(?:duration|time)⟧\)|, estimated ⟦duration⟧")
_PADDING = re.compile(r"\s+|([=_*─-])\1{2,}")


class Pair(NamedTuple):
    """A value of the recording, and what took its place in the live run."""

    recorded: str
    live: str
    kind: Drift


@dataclass(frozen=True)
class Evidence:
    """What is known of a text besides its content."""

    command: str = ""
    """The tool call that printed it."""
    numbers: Callable[[], Mapping[str, Drift]] = dict
    """Finds the numbers in the recorded text that are process ids, ports or random."""
    known: Container[tuple[str, str]] = ()
    """The pairs that the run has shown before."""


@dataclass(frozen=True)
class RecordedNumbers:
    """What a whole recording tells about its numbers."""

    used: Mapping[str, Drift] = field(default_factory=dict)
    """Those that the model went on to use as a process id or a port, as in `kill 57`."""
    pids: Collection[int] = ()
    """The ids of its processes, if they were traced."""

    @classmethod
    def of(cls, inputs: Iterable[str], pids: Collection[int]) -> "RecordedNumbers":
        """Read the inputs of a recording's tool calls."""
        used = {
            found[0]: kind
            for text in inputs
            for found in re.finditer(r"\b\d{1,7}\b", text)
            for kind in (PID, PORT)
            if _could_be(kind, found[0]) and fits_cue(kind.cue, text, *found.span())
        }
        return cls(used, pids)

    def in_output(self, command: str, output: str) -> dict[str, Drift]:
        """The kinds of the numbers that a command printed, where the command or their later use tells."""
        found = (match for match in _NUMBER.finditer(output) if not _is_outcome(output, *match.span()))
        numbers = list(dict.fromkeys(match[0] for match in found))
        kinds: dict[str, Drift] = {}
        command = _printing(command)
        for kind, prints in _PRINTS.items():
            expected = len(prints.findall(command))
            candidates = [number for number in numbers if expected and _could_be(kind, number)]
            if kind is PID and self.pids:  # a subshell is not traced, but the program that it starts is
                candidates = [n for n in candidates if any(int(n) + step in self.pids for step in range(3))]
            # With more candidates than the command asked for, one of them means something else.
            if len(candidates) <= expected or (kind is PID and _LISTS_PIDS.search(command)):
                kinds |= dict.fromkeys(candidates, kind)
        return kinds | {number: self.used[number] for number in numbers if number in self.used}


def _printing(command: str) -> str:
    """What in a command can print a value. `PID=$!` and `kill $PID` cannot, and nor can `pgrep x | wc -l`."""
    sources = dict(_ASSIGNED.findall(command))

    def printed(statement: str) -> str:
        echoes = _ECHOES.search(statement)
        return _VARIABLE.sub(lambda found: sources.get(found[1], found[0]) if echoes else "", statement)

    return "\n".join(printed(each) for each in _STATEMENT.split(command) if not _COUNTS.search(each))


class _Piece(NamedTuple):
    text: str
    start: int
    drift: Drift | None


def form(line: Masked) -> str:
    """What must be equal in two masked lines. Padding is not, since it depends on the width of the values."""
    text = _QUICK.sub("", line.text)
    return _PADDING.sub(r"\1", text) if "⟦" in text else text


def outline(line: Masked) -> str:
    """A line's punctuation, by which to find its other version among lines that came in another order."""
    return re.sub(r"⟦[^⟧]*⟧|[\w+-]+|\s+", "", line.text)


def changed_values(old: Masked, new: Masked, evidence: Evidence) -> list[Pair] | None:
    """The values and the drift that differ between two lines. None if anything else differs."""
    if form(old) == form(new):
        if [token.drift.name for token in old.tokens] != [token.drift.name for token in new.tokens]:
            return [Pair("", "", Drift("duration", ""))]
        tokens = zip(old.tokens, new.tokens, strict=True)
        return [Pair(a.value, b.value, a.drift) for a, b in tokens if a.value != b.value]
    return (
        _piece_by_piece(old, new, evidence)
        or _secret_on_one_side(old, new)
        or _base64_tokens(old.raw, new.raw, evidence)
    )


def _piece_by_piece(old: Masked, new: Masked, evidence: Evidence) -> list[Pair] | None:
    ours, theirs = list(_pieces(old)), list(_pieces(new))
    if len(ours) != len(theirs):
        return None
    pairs = []
    for a, b in zip(ours, theirs, strict=True):
        if a.text == b.text:
            continue
        if a.drift and b.drift and a.drift.name == b.drift.name:
            pairs.append(Pair(a.text, b.text, a.drift))
        elif kind := _kind(a, b, old.raw, evidence):
            pairs += _with_parts(Pair(a.text, b.text, kind))
        else:
            return None
    return pairs


def _pieces(line: Masked) -> Iterator[_Piece]:
    """Split a line into its masked values, its words and its punctuation."""
    position = shift = 0
    for token in line.tokens:
        start = token.offset + shift
        yield from (_Piece(m[0], m.start(), None) for m in _PIECE.finditer(line.raw, position, start))
        yield _Piece(token.value, start, token.drift)
        position = start + len(token.value)
        shift += len(token.value) - len(token.drift.name) - 2
    yield from (_Piece(m[0], m.start(), None) for m in _PIECE.finditer(line.raw, position))


def _kind(old: _Piece, new: _Piece, line: str, evidence: Evidence) -> Drift | None:
    """What kind of value a changed word is, if it is one."""
    a, b = old.text, new.text
    if SECRET in (old.drift, new.drift):
        return SECRET if _may_replace(*((a, b) if old.drift is SECRET else (b, a))) else None
    if a.isdigit() and b.isdigit():
        if _is_outcome(line, old.start, old.start + len(a)):
            return None
        if len(a) >= _LONG_NUMBER and "git " in evidence.command and _are_hashes(a, b):
            return HASH
        kind = evidence.numbers().get(a)
        return kind if kind and _could_be(kind, b) else _KNOWN if (a, b) in evidence.known else None
    if (a, b) in evidence.known:
        return _KNOWN
    if words := _changed_words(a, b):
        if all(x.isdigit() and y.isdigit() for x, y in words):
            prints = _printing(evidence.command)
            asked = _IN_NAME.search(evidence.command) or any(_PRINTS[k].search(prints) for k in (PID, NUMBER))
            return RANDOM if asked or all(pair in evidence.known for pair in words) else None
        if all(_are_hashes(*pair) for pair in words):
            return None if _tells_content(line, old.start, evidence.command) else HASH
    return RANDOM if _are_random(a, b, line[max(0, old.start - 80) : old.start] + a, evidence) else None


def _changed_words(old: str, new: str) -> list[tuple[str, str]]:
    """The parts that differ in two names such as `job-3fa9c1`. Empty if the names are built differently."""
    ours, theirs = _WORD.split(old), _WORD.split(new)
    if ours[::2] != theirs[::2]:
        return []
    return [(a, b) for a, b in zip(ours[1::2], theirs[1::2], strict=True) if a != b]


def _with_parts(pair: Pair) -> list[Pair]:
    """A pair, and its changed parts that are long enough to be quoted alone."""
    parts = _changed_words(pair.recorded, pair.live) if pair.kind in (RANDOM, HASH) else []
    alone = [(a, b) for a, b in parts if a != pair.recorded and len(a) >= 6 and not a.isdigit()]
    if pair.kind is NUMBER and len(pair.recorded) >= _LONG_NUMBER:
        return [pair._replace(kind=RANDOM)]
    return [pair, *(Pair(a, b, pair.kind) for a, b in alone)]


def _are_hashes(old: str, new: str) -> bool:
    return (
        bool(_HEX.fullmatch(old) and _HEX.fullmatch(new))
        and _mostly_differ(old, new)
        and len(set(old + new)) > 4
    )


def _tells_content(line: str, start: int, command: str) -> bool:
    """Whether the hexadecimal word at `start` is a checksum or a colour, and so an outcome."""
    summed = _SUMS.search(command) and not _VARIES.search(command)
    return bool(summed or _CHECKSUM.search(line) or line.endswith("#", 0, start))


def _mostly_differ(old: str, new: str) -> bool:
    return len(old) == len(new) and 2 * sum(map(str.__ne__, old, new)) > len(old)


def _are_random(old: str, new: str, before: str, evidence: Evidence) -> bool:
    """Whether two names differ in a stretch that was drawn at random. The shorter, the more it must show."""
    head, tail = shared_ends(old, new)
    a, b = old[head : len(old) - tail], new[head : len(new) - tail]
    lead = before[: len(before) - len(old) + head]
    for prefix, slots in _TEMPLATE.findall(evidence.command):
        spare = len(slots) - len(a)
        if prefix and len(a) == len(b) and spare >= 0 and prefix in lead[-len(prefix) - spare :]:
            return True
    if len(a) < 2 or not _mostly_differ(a, b) or (a + b).isdigit():
        return False
    if _PLAIN_WORD.fullmatch(old) and _PLAIN_WORD.fullmatch(new) and not lead.endswith(("/", ".")):
        # Capitals are rare in source code, so PASSED would look as random as a name that was drawn.
        return len(a) >= 8 and bits_per_character(f"{a} {b}".lower()) >= 5.4
    if _MAKES_NAMES.search(evidence.command) and ("/" in before.rpartition(" ")[2] or len(a) >= 5):
        needed = 4.6
    elif _TEMPORARY.search(before) and len(a) >= 5:
        needed = 4.9
    elif len(a) >= 6:
        needed = 5.4 if len(a) >= 8 else 6.5
    else:
        return False
    return bits_per_character(f"{a} {b}") >= needed


def _secret_on_one_side(old: Masked, new: Masked) -> list[Pair] | None:
    """Pair a placeholder with a value that was not redacted, if the lines are otherwise equal."""
    for hidden, plain in ((old, new), (new, old)):
        if len(secrets := [token.value for token in hidden.tokens if token.drift is SECRET]) == 1:
            before, _, after = hidden.raw.partition(secrets[0])
            value = plain.raw[len(before) : len(plain.raw) - len(after)]
            if plain.raw == before + value + after and _may_replace(secrets[0], value):
                return [Pair(secrets[0], value, SECRET) if hidden is old else Pair(value, secrets[0], SECRET)]
    return None


def _base64_tokens(old: str, new: str, evidence: Evidence) -> list[Pair] | None:
    """Pair random tokens that hold `/`, `+` or `-`. These split them into other words in each run."""
    ours, theirs = _BASE64.split(old), _BASE64.split(new)
    if ours[::2] != theirs[::2]:
        return None
    command = evidence.command
    asked = _DRAWS.search(command) and _ENCODES.search(command) and not _SUMS.search(command)
    pairs = [Pair(a, b, RANDOM) for a, b in zip(ours[1::2], theirs[1::2], strict=True) if a != b]
    drawn = (_are_drawn(a, b) and (asked or (a, b) in evidence.known) for a, b, _ in pairs)
    return pairs if all(drawn) else None


def _are_drawn(old: str, new: str) -> bool:
    """Whether each token is random. Redaction has judged those that it replaced, even in part."""
    plain = [token for token in (old, new) if not PLACEHOLDER.search(token)]
    if len(plain) == 2 and not _mostly_differ(old, new):
        return False
    return all(len(each) >= 12 and not each.isdigit() and bits_per_character(each) >= 4.9 for each in plain)


def _may_replace(placeholder: str, value: str) -> bool:
    """A random token escapes redaction now and then, and a secret variable may have been given a dummy."""
    if not re.fullmatch(r"\S{8,}", value) or PLACEHOLDER.search(value):
        return False
    if placeholder.startswith("<secret:high_entropy:"):
        return len(value) >= 16 and bits_per_character(value) >= 4.9
    return not _NO_VALUE.search(value)


def _could_be(kind: Drift, number: str) -> bool:
    return int(number) in _FREE_PORTS if kind is PORT else kind is NUMBER or 1 < int(number) <= 1 << 22


def _is_outcome(text: str, start: int, end: int) -> bool:
    return fits_cue(_IS_OUTCOME, text, start, end)
