"""A container's output as the engine sends it: stdout and stderr in one stream, behind 8-byte headers."""

import asyncio
import struct

_HEADER = struct.Struct(">BxxxI")
_STDOUT = 1
_TAIL = 4096


class AttachedOutput:
    """Reads stdout, and keeps the end of stderr to explain a crash."""

    def __init__(self, reader: asyncio.StreamReader) -> None:
        self._reader = reader
        self._stream = _STDOUT
        self._left = 0
        self.stderr = b""

    async def read(self, n: int) -> bytes:
        """Up to `n` bytes of stdout, or none at its end."""
        while True:
            while not self._left:
                try:
                    self._stream, self._left = _HEADER.unpack(await self._reader.readexactly(_HEADER.size))
                except asyncio.IncompleteReadError:
                    return b""
            data = await self._reader.read(min(n, self._left))
            self._left -= len(data)
            if self._stream == _STDOUT or not data:
                return data
            self.stderr = (self.stderr + data)[-_TAIL:]
