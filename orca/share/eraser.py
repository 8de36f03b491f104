"""Remove text from the parts of a run, and check by a separate search that it is gone."""

from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress

from orca.redact.edits import MAX_NESTING, unescape
from orca.redact.placeholder import PLACEHOLDER, placeholders
from orca.redact.redactor import Redactor
from orca.trace import jsonio
from orca.trace.jsonio import Json
from orca.trace.payloads import BINARY, decode_body, encode_body


class Eraser:
    """One scrub's literals and detectors. The same text gets the same placeholder wherever it is."""

    def __init__(self, literals: Iterable[str], *, detectors: bool = True, workdir: str = "") -> None:
        self.literals = list(literals)
        self.redactor = Redactor(self.literals, detectors, workdir)
        self._wide = [literal.encode("utf-16-le", "surrogatepass") for literal in self.literals]

    @property
    def found(self) -> Mapping[str, str]:
        """The text behind each placeholder: the literals, and all that the detectors have met."""
        return self.redactor.values

    def learn_found(self) -> None:
        """Treat each value that the detectors found as a literal, so that it is erased in any context."""
        for value in set(self.found.values()) - set(self.literals):
            self.redactor.know(value)

    def fields(self, attrs: Mapping[str, Json], spared: frozenset[str] = frozenset()) -> dict[str, Json]:
        """Erase the text from an object's values. Its keys, and the values of the `spared` keys, stay."""
        erased = self.redactor.json(attrs)  # as a whole, since a key says whether its value is an id
        if list(erased) != list(attrs):
            erased = {key: self.redactor.json(value) for key, value in attrs.items()}
        return {key: attrs[key] if key in spared else value for key, value in erased.items()}

    def body(self, body: str, *, verbatim: bool) -> str:
        """A stored body without the text. A `verbatim` one is a download. Raises ValueError."""
        if verbatim or body.startswith(BINARY):
            return encode_body(self.redactor.binary(decode_body(body)))
        return self.redactor.body(body)

    def lines(self, data: bytes) -> bytes:
        """JSON lines, whole or damaged, without the text."""
        return self.redactor.body(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")

    def count(self, before: Json, after: Json) -> Counter[str]:
        """How often each of this scrub's placeholders was put in."""
        if after == before:
            return Counter()
        found = self.found
        return Counter(name for name in placeholders(_readable(after)) if name in found)

    def holds(self, data: bytes) -> bool:
        """Whether a file's content or name holds anything that this scrub looks for."""
        return self.misses(data) or self.redactor.binary(data) != data

    def misses(self, value: Json) -> bool:
        """Whether a literal is still there in any encoding: in a number, say, or across JSON's own syntax."""
        if isinstance(value, bytes) and any(wide in value for wide in self._wide):
            return True
        text = PLACEHOLDER.sub("\0", _readable(value)) if self.literals else ""
        for _ in range(MAX_NESTING):
            if any(literal in text for literal in self.literals):
                return True
            text, escaped = unescape(text), text
            if text == escaped:
                break
        return False


def _readable(value: Json) -> str:
    if isinstance(value, str) and value.startswith(BINARY):
        with suppress(ValueError):
            value = decode_body(value)
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    return value if isinstance(value, str) else jsonio.dumps(value).decode()
