"""Find the recorded call that answers an HTTP request other than a model call. No I/O.

Requests are compared by method, origin, target, body and the few headers that select the response. The two
sides are redacted with different salts, so any placeholder equals any other.
"""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from hashlib import sha256
from typing import Any
from urllib.parse import unquote

from orca.match.rules import Rules
from orca.redact.placeholder import PLACEHOLDER, placeholders

_SELECTING_HEADERS = {"accept": "*/*", "range": "", "git-protocol": ""}  # and what their absence means
_RETRIEVAL = re.compile(
    r"(/embeddings|/embed|/rerank|:embedContent|:batchEmbedContents"
    r"|/model/[\w.]+[.-](embed|rerank)[^/]*/invoke|/models/[\w-]*embedding[^/]*:predict)$"
)
_COUNTING = re.compile(r"(/count[_-]tokens(:rawPredict)?|/input_tokens|:countTokens|/responses/compact)$")
_SEARCH_CONTEXT = ("id", "input")  # Codex's session and conversation, which its model calls are matched by
_BOUNDARY = re.compile(r'boundary="?([^";]+)')
# A batch's path -> the request's list, and the reply's list whose items point into it by `index`.
_BATCHES = {"/embeddings": ("input", "data"), "/rerank": ("documents", "results")}


@dataclass(frozen=True)
class PlainRequest:
    """A redacted request. `origin` is None for a call to the proxy's base URL."""

    method: str
    origin: str | None
    target: str
    headers: Mapping[str, str]
    body: bytes


@dataclass(frozen=True)
class Candidate:
    """What is known of a recorded call before its body is loaded."""

    key: int
    method: str
    origin: str | None
    status: int


@dataclass(frozen=True)
class PlainMatch:
    """The recorded call to serve."""

    key: int
    bindings: dict[str, str]
    """The live request's placeholder for each of the recorded request's."""
    doubt: str | None
    """Why the match is less than exact."""
    order: list[int] | None
    """For a permuted batch, where each recorded item now stands."""
    sources: list[tuple[int, int]] | None = None
    """For texts that were embedded in other batches: the call that holds each, and its index there."""


@dataclass(frozen=True)
class _Digests:
    """The digests of a request that matching compares."""

    exact: bytes
    masked: bytes
    secrets: list[str]
    batch: list[bytes]
    embedded: list[bytes]
    """A digest of each text to embed, together with the model and the other settings."""


class PlainMatcher:
    """Serves each recorded call once, in order. A repeated GET or HEAD gets its last answer again."""

    def __init__(
        self, candidates: Iterable[Candidate], load: Callable[[int], PlainRequest], rules: Rules
    ) -> None:
        self._load = load
        self._rules = rules
        self._unread: dict[tuple[str, str | None], list[Candidate]] = defaultdict(list)
        for candidate in candidates:
            self._unread[candidate.method, candidate.origin].append(candidate)
        self._alike: dict[bytes, list[tuple[Candidate, _Digests]]] = defaultdict(list)
        self._vectors: dict[bytes, tuple[int, int]] = {}
        self._used: set[int] = set()
        self._bound: dict[str, str] = {}

    def take(self, live: PlainRequest) -> PlainMatch | None:
        """The best recorded call for this request, which is then used up."""
        for candidate in self._unread.pop((live.method, live.origin), ()):
            recorded = _digests_of(self._load(candidate.key), self._rules)
            self._alike[recorded.masked].append((candidate, recorded))
            if candidate.status == 200:
                self._vectors |= {text: (candidate.key, at) for at, text in enumerate(recorded.embedded)}
        asked = _digests_of(live, self._rules)
        conditional = any(name in live.headers for name in ("if-none-match", "if-modified-since"))
        alike = {c.key: p for c, p in self._alike.get(asked.masked, ()) if conditional or c.status != 304}
        exact = [key for key in alike if alike[key].exact == asked.exact]
        same_secrets = [key for key in exact if self._holds_same_secrets(alike[key], asked)]
        for tier in (same_secrets, exact, list(alike)):
            choices = [key for key in tier if key not in self._used]
            if not choices and live.method in ("GET", "HEAD"):
                choices = tier[-1:]
            if choices:
                doubt = None if tier is same_secrets else self._doubt([alike[key] for key in choices], asked)
                return self._use(choices[0], alike[choices[0]], asked, doubt)
        return self._gather(asked)

    def _gather(self, asked: _Digests) -> PlainMatch | None:
        """Match an embeddings call text by text, since concurrent workers may batch the texts differently."""
        if not asked.embedded or not all(text in self._vectors for text in asked.embedded):
            return None
        sources = [self._vectors[text] for text in asked.embedded]
        doubt = "its vectors were gathered from the recorded batches, and its token count is one of theirs"
        return PlainMatch(sources[0][0], {}, doubt, None, sources)

    def _holds_same_secrets(self, recorded: _Digests, asked: _Digests) -> bool:
        """Whether each placeholder is the recorded one, echoed by the client, or is paired with it."""
        return all(new in (old, self._bound.get(old)) for old, new in _pairs(recorded, asked))

    def _doubt(self, choices: list[_Digests], asked: _Digests) -> str | None:
        if choices[0].exact != asked.exact:
            return "it differs from the recorded call in a date, an id or other known drift"
        if any(self._bound.get(old, new) != new for old, new in _pairs(choices[0], asked)):
            return "it differs from the recorded call in a redacted value"
        if any(other.secrets != choices[0].secrets for other in choices):
            return "several recorded calls differ only in redacted values, and the earliest was served"
        return None

    def _use(self, key: int, recorded: _Digests, asked: _Digests, doubt: str | None) -> PlainMatch:
        bindings = {old: new for old, new in _pairs(recorded, asked) if old != new}
        self._used.add(key)
        self._bound = bindings | self._bound
        return PlainMatch(key, bindings, doubt, _order(recorded.batch, asked.batch))


def is_retrieval(target: str) -> bool:
    """Whether this is a call for embeddings or a ranking."""
    return _RETRIEVAL.search(target.partition("?")[0]) is not None


def reindexed(reply: bytes, order: list[int]) -> bytes | None:
    """Renumber a batch's reply for the same items in another order. None if its items have no index."""
    try:
        document = json.loads(reply)
        lists = {name: document[name] for _, name in _BATCHES.values() if name in document}
        for name, items in lists.items():
            for item in items:
                item["index"] = order[item["index"]]
            if name == "data":  # embeddings are read by position; a ranking keeps its own order
                items.sort(key=lambda item: item["index"])
    except (ValueError, LookupError, TypeError, RecursionError):
        return None
    return json.dumps(document, separators=(",", ":")).encode() if lists else None


def gathered(sources: list[tuple[int, int]], reply_of: Callable[[int], bytes]) -> bytes | None:
    """Build one embeddings reply from the vectors of several. None if their items have no index."""
    try:
        replies = {key: json.loads(reply_of(key)) for key in dict(sources)}
        vectors = {(key, item["index"]): item for key, reply in replies.items() for item in reply["data"]}
        data = [vectors[source] | {"index": index} for index, source in enumerate(sources)]
    except (ValueError, LookupError, TypeError, RecursionError):
        return None
    return json.dumps(replies[sources[0][0]] | {"data": data}, separators=(",", ":")).encode()


def _pairs(recorded: _Digests, asked: _Digests) -> Iterable[tuple[str, str]]:
    return zip(recorded.secrets, asked.secrets, strict=False)


def _order(recorded: list[bytes], live: list[bytes]) -> list[int] | None:
    if recorded == live:
        return None
    old, new = (sorted(range(len(items)), key=items.__getitem__) for items in (recorded, live))
    return [position for _, position in sorted(zip(old, new, strict=False))]


def _digests_of(request: PlainRequest, rules: Rules) -> _Digests:
    # A token count or a compaction holds a whole conversation, so it gets the same masks as one.
    counting = _COUNTING.search(request.target.partition("?")[0])
    mask = (lambda text: rules.scan(text).text) if counting else rules.mask
    head = [unquote(request.target), *(request.headers.get(*header) for header in _SELECTING_HEADERS.items())]
    body = request.body.decode(errors="surrogateescape")
    if boundary := _BOUNDARY.search(request.headers.get("content-type", "")):
        body = body.replace(f"--{boundary[1]}", "--")  # clients draw it at random
    route = f"{request.method} {request.origin} "
    batch: list[bytes] = []
    embedded: list[bytes] = []
    try:
        document = json.loads(body)
        for path in rules.ignored if counting else ():
            _drop(document, path)
        for path in _SEARCH_CONTEXT if request.target.partition("?")[0].endswith("/alpha/search") else ():
            _drop(document, path)
        embedded = _embedded(route, request.target, document)
        batch = _sort_batch(request.target, document, mask)
        parts = [head, {"json": document}]
        exact, masked = _canonical(parts), _canonical(_masked(parts, mask))
    except (ValueError, RecursionError):
        exact, masked = _canonical([head, body]), _canonical(_masked([head, body], mask))
    return _Digests(_digest(route + exact), _digest(route + masked), placeholders(exact), batch, embedded)


def _embedded(route: str, target: str, document: Any) -> list[bytes]:
    if not (target.partition("?")[0].endswith("/embeddings") and isinstance(document, dict)):
        return []
    texts, settings = document.get("input"), _canonical(document | {"input": None})
    if not (isinstance(texts, list) and all(isinstance(text, str | list) for text in texts)):
        texts = [texts]  # one text, or its tokens
    return [_digest(_canonical([route, target, settings, text])) for text in texts]


def _drop(document: Any, dotted: str) -> None:
    name, _, rest = dotted.partition(".")
    if isinstance(document, dict):
        _drop(document.get(name), rest) if rest else document.pop(name, None)


def _sort_batch(target: str, document: Any, mask: Callable[[str], str]) -> list[bytes]:
    """Sort a batch's texts in place, and return their digests in the original order."""
    name, _ = _BATCHES.get("/" + target.partition("?")[0].rpartition("/")[2], (None, None))
    items = document.get(name) if isinstance(document, dict) else None
    if not isinstance(items, list) or not all(isinstance(item, str) for item in items):
        return []  # a list of numbers is the tokens of one text, so its order matters
    digests = [_digest(_masked(item, mask)) + _digest(item) for item in items]
    items[:] = [item for _, item in sorted(zip(digests, items, strict=True))]
    return digests


def _masked(value: Any, mask: Callable[[str], str]) -> Any:
    if isinstance(value, str):
        return mask(PLACEHOLDER.sub("<secret>", value))
    if isinstance(value, list):
        return [_masked(item, mask) for item in value]
    if isinstance(value, dict):
        return {name: _masked(item, mask) for name, item in value.items()}
    return value


def _canonical(value: Any) -> str:
    return json.dumps(value, sort_keys=True)


def _digest(text: str) -> bytes:
    return sha256(PLACEHOLDER.sub("<secret>", text).encode(errors="surrogatepass")).digest()
