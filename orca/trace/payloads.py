"""An event's payload is inline, in a v0 blob (`$blob`), or in `bodies.zst` (`$body`)."""

import base64
import math
import re
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from orca.base.errors import OrcaError
from orca.base.openings import shared_start
from orca.trace import files, jsonio
from orca.trace.bodies import LONG, MAX_LEVELS, BodyReader, BodyWriter
from orca.trace.jsonio import Json
from orca.trace.layout import BLOBS, MAX_PAYLOAD, MIB

BINARY = "orca-base64:"
_SPILL = 4096  # v0 keeps payloads inline up to this size
_TINY = 160  # a reference would be no shorter
_PLAIN_ALLOWANCE = 64 * 1024  # a short run stays plain v0, which any reader and grep can read
_BLOCK = 32 * 1024
_BLOB_ID = re.compile(r"sha256:([0-9a-f]{64})")


def encode_body(body: str | bytes) -> str:
    """A body as it is stored: its text, or base64 if it is not UTF-8 or could be taken for that form."""
    with suppress(UnicodeDecodeError):
        text = body if isinstance(body, str) else body.decode()
        if not text.startswith(BINARY):
            return text
    data = body if isinstance(body, bytes) else body.encode(errors="surrogatepass")
    return BINARY + base64.b64encode(data).decode()


def decode_body(body: str) -> bytes:
    """The bytes that a stored body stands for. Raises ValueError."""
    if body.startswith(BINARY):
        return base64.b64decode(body.removeprefix(BINARY), validate=True)
    return body.encode(errors="surrogatepass")


def is_reference(payload: Json) -> bool:
    """Whether an event's `payload` points at its content instead of holding it."""
    return isinstance(payload, dict) and ("$blob" in payload or "$body" in payload)


def blob_name(payload: Json) -> str | None:
    """The file, relative to the run, that a well-formed blob reference names."""
    claim = payload.get("$blob") if isinstance(payload, dict) else None
    match = _BLOB_ID.fullmatch(claim) if isinstance(claim, str) else None
    return f"{BLOBS}/{match[1][:2]}/{match[1]}" if match else None


class PayloadWriter:
    """Stores payloads in a run's folder. With `plain`, only in the ways that v0 has."""

    def __init__(self, folder: Path, *, plain: bool = False) -> None:
        self._folder = folder
        self._allowance = math.inf if plain else _PLAIN_ALLOWANCE
        self._bodies: BodyWriter | None = None
        self._hash = _Hasher().short_hash
        self.blobs: set[str] = set()

    def put(self, value: Json, *, wire: bool = False) -> Json:
        """Store `value` and return what the event holds. A `wire` value is text, packed without quoting."""
        data = value.encode(errors="surrogatepass") if wire else jsonio.dumps(value)
        if len(data) > MAX_PAYLOAD:
            raise OrcaError(f"a payload of {len(data):,} bytes is past the limit of {MAX_PAYLOAD // MIB} MiB")
        if len(data) > max(self._allowance, _TINY):
            return self._pack(data, wire)
        data = jsonio.dumps(value) if wire else data
        self._allowance -= len(data)
        return self._spill(data) if len(data) > _SPILL or is_reference(value) else value

    def close(self) -> None:
        """Finish `bodies.zst`, if there is one."""
        bodies, self._bodies = self._bodies, None
        if bodies:
            bodies.close()

    def _pack(self, data: bytes, wire: bool) -> Json:
        self._bodies = self._bodies or BodyWriter(self._folder)
        reference = {"$body": self._bodies.put(data), "bytes": len(data), "hash": self._hash(data)}
        return reference if wire else reference | {"json": True}

    def _spill(self, data: bytes) -> Json:
        digest = sha256(data).hexdigest()
        if digest not in self.blobs:
            files.replace(files.make_inside(self._folder, f"{BLOBS}/{digest[:2]}/{digest}"), data)
            self.blobs.add(digest)
        return {"$blob": f"sha256:{digest}", "bytes": len(data), "media_type": "application/json"}


class PayloadReader:
    """Resolves the payloads of an untrusted run. Raises ValueError or OSError."""

    def __init__(self, folder: Path, *, stale_names: bool = False) -> None:
        self._folder = folder
        self._stale_names = stale_names
        self._bodies = BodyReader(folder)
        self._hash = _Hasher().short_hash

    def value(self, payload: Json) -> Json:
        """What `payload` holds or points at."""
        if not is_reference(payload):
            return payload
        data, is_json = self._load(payload)
        return jsonio.loads(data) if is_json else data.decode(errors="surrogatepass")

    def text(self, payload: Json) -> str:
        """`payload` as a wire body: a string as it is, anything else as JSON."""
        if not is_reference(payload):
            return payload if isinstance(payload, str) else jsonio.dumps(payload).decode()
        data, is_json = self._load(payload)
        if is_json and data.lstrip().startswith(b'"'):
            return str(jsonio.loads(data))
        return data.decode(errors="surrogatepass")

    def holds(self, payload: Json, data: bytes) -> bool:
        """Whether `text` would give these bytes. A long body is compared without being put together."""
        if not is_reference(payload) or payload.keys() != {"$body", "bytes", "hash"}:
            return self.text(payload).encode(errors="surrogatepass") == data
        chunks = self._chunks(payload)
        return shared_start(data, chunks) == (len(chunks), len(data)) and bool(self._checked(payload, data))

    def _load(self, reference: dict[str, Json]) -> tuple[bytes, bool]:
        if "$blob" in reference:
            return self._blob(reference), "json" in str(reference.get("media_type", "json"))
        return self._body(reference), reference.get("json") is True

    def _blob(self, reference: dict[str, Json]) -> bytes:
        name = blob_name(reference)
        if name is None:
            raise ValueError("its blob id is not a SHA-256")
        data = files.read_inside(self._folder, name, MAX_PAYLOAD)
        if not self._stale_names and not name.endswith(sha256(data).hexdigest()):
            raise ValueError("its blob does not match its hash")
        return data

    def _body(self, reference: dict[str, Json]) -> bytes:
        return self._checked(reference, b"".join(self._chunks(reference)))

    def _chunks(self, reference: dict[str, Json]) -> list[bytes]:
        place, size = reference["$body"], reference.get("bytes")
        numbers: list[Json] = [*place, size] if isinstance(place, list) else []
        if len(numbers) != 5 or not all(type(n) is int and 0 <= n < 1 << 53 for n in numbers):
            raise ValueError("its reference is malformed")
        frame, start, length, levels, size = numbers
        if size > MAX_PAYLOAD or levels > MAX_LEVELS:
            raise ValueError(f"it claims more than {MAX_PAYLOAD // MIB} MiB or {MAX_LEVELS} levels")
        return self._bodies.chunks((frame, start, length), levels, size)

    def _checked(self, reference: dict[str, Json], data: bytes) -> bytes:
        if self._hash(data) != reference.get("hash"):
            raise ValueError("it does not match its hash")
        return data


class _Hasher:
    """Hashes bodies. It skips the blocks that the last long one began with too."""

    def __init__(self) -> None:
        # The blocks, and the state before each and after the last. Replaced whole, as threads share a trace.
        self._last = list[bytes](), [sha256()]

    def short_hash(self, data: bytes) -> str:
        if len(data) not in LONG:
            return sha256(data).hexdigest()[:32]
        blocks, states = self._last
        same, done = shared_start(data, blocks)
        blocks, states, state = blocks[:same], states[: same + 1], states[same].copy()
        for start in range(done, len(data), _BLOCK):
            state.update(block := data[start : start + _BLOCK])
            if len(block) == _BLOCK:
                blocks.append(block)
                states.append(state.copy())
        self._last = blocks, states
        return state.hexdigest()[:32]
