"""Git's delta encoding and the variable-length integers of its files. No I/O."""

from io import BytesIO

from orca.workspace.nofollow import MAX_FILE
from orca.workspace.store.objects import StoreError

_MAX_INSERT = 0x7F
_MAX_COPY = 0xFFFFFF
_MAX_STEPS = 1_000_000
_BLOCK = 64


def encode_size(value: int) -> bytes:
    """Encode a size as git's varint: seven bits per byte, lowest first."""
    out = bytearray()
    while value > 0x7F:
        out.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*out, value])


def decode_size(data: bytes, position: int) -> tuple[int, int]:
    """The value that `encode_size` wrote at `position`, and where it ends."""
    value = 0
    for count, byte in enumerate(data[position : position + 9]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value, position + count + 1
    raise StoreError("a size is malformed")


def encode_offset(value: int) -> bytes:
    """Encode an offset as git does: seven bits per byte, highest first, one encoding for each value."""
    out = [value & 0x7F]
    while value := value >> 7:
        value -= 1
        out.append(value & 0x7F | 0x80)
    return bytes(reversed(out))


def decode_offset(data: bytes, position: int) -> tuple[int, int]:
    """The value that `encode_offset` wrote at `position`, and where it ends."""
    value = -1
    for count, byte in enumerate(data[position : position + 9]):
        value = (value + 1) << 7 | byte & 0x7F
        if byte < 0x80:
            return value, position + count + 1
    raise StoreError("an offset is malformed")


def make_delta(base: bytes, data: bytes) -> bytes | None:
    """Instructions that turn `base` into `data`, or None where they would save less than half.

    It follows both from the start and looks ahead only after a difference, which suits a few edits to
    a file or a tree and costs little when nothing is shared.
    """
    out = bytearray(encode_size(len(base)) + encode_size(len(data)))
    source = position = 0
    while position < len(data) and len(out) < len(data) // 2:
        if shared := _shared_length(base, source, data, position):
            out += b"\xff" + source.to_bytes(4, "little") + shared.to_bytes(3, "little")
            position += shared
            source += shared
            continue
        resume, source = _next_shared(base, data, position)
        for start in range(position, resume, _MAX_INSERT):
            piece = data[start : min(start + _MAX_INSERT, resume)]
            out += bytes([len(piece)]) + piece
        position = resume
    return bytes(out) if len(out) < len(data) // 2 else None


def _shared_length(base: bytes, source: int, data: bytes, position: int) -> int:
    low, high = 0, min(len(base) - source, len(data) - position, _MAX_COPY)
    view = memoryview(data)[position:]
    while low < high:
        middle = (low + high + 1) // 2
        if base.startswith(view[low:middle], source + low):
            low = middle
        else:
            high = middle - 1
    return low


def _next_shared(base: bytes, data: bytes, position: int) -> tuple[int, int]:
    """Find the next block of `data` that `base` has too, and return its offset in each."""
    skip = 0
    while position + skip < len(data):
        source = base.find(data[position + skip : position + skip + _BLOCK])
        if source >= 0:
            return position + skip, source
        skip = skip * 2 or 16
    return len(data), 0


def result_size(delta: bytes) -> int:
    """The size that a delta says it produces. Its first 18 bytes are enough."""
    return decode_size(delta, decode_size(delta, 0)[1])[0]


def apply_delta(base: bytes, delta: bytes, max_size: int = MAX_FILE) -> bytes:
    """Apply an untrusted delta to `base`."""
    base_size, position = decode_size(delta, 0)
    size, position = decode_size(delta, position)
    if base_size != len(base) or size > max_size:
        raise StoreError("a delta does not fit its base, or is too large")
    out, view = BytesIO(), memoryview(base)  # neither makes a copy
    for _ in range(_MAX_STEPS):
        if position >= len(delta) or out.tell() > size:
            break
        code = delta[position]
        position += 1
        if code < 0x80:
            out.write(delta[position : position + code])
            position += code
            continue
        fields = 0
        for index in range(7):
            if code >> index & 1:
                fields |= int.from_bytes(delta[position : position + 1]) << 8 * index
                position += 1
        start = fields & 0xFFFFFFFF
        out.write(view[start : start + (fields >> 32 or 0x10000)])
    if out.tell() != size or position != len(delta):
        raise StoreError("a delta is malformed")
    return out.getvalue()
