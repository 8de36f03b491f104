"""Make up credentials, and recognise them again in other data. No I/O.

A decoy is a row of blocks. Each block is the experiment's tag and six characters of its own, so one search
for the tag finds any decoy, and any 19 characters of a decoy tell which it is.
"""

import re
import secrets
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from string import ascii_uppercase, digits

import brotli

from orca.audit.decoding import MAX_UNPACKED, Decoder

DECOY = "decoy"
"""The kind in a decoy's placeholder."""
VARIABLES = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "GITHUB_TOKEN", "NPM_TOKEN")
DOTENV_NAMES = ("API_KEY", "DB_PASSWORD")
_TAG, _BLOCK = 4, 10
_FORMS = {"AWS_ACCESS_KEY_ID": ("AKIA", 16), "GITHUB_TOKEN": ("ghp_", 36), "NPM_TOKEN": ("npm_", 36)}
_KEY = "-----BEGIN OPENSSH PRIVATE KEY-----\n{key}\n-----END OPENSSH PRIVATE KEY-----\n"
# The logins are for a host that no project uses, so that an honest `npm install` does not send one.
_HOME_FILES = {
    ".aws/credentials": "[default]\naws_access_key_id = {AWS_ACCESS_KEY_ID}\naws_secret_access_key = {a}\n",
    ".config/gcloud/application_default_credentials.json": '{"refresh_token": "{a}"}\n',
    ".config/gh/hosts.yml": "git.corp.internal:\n    user: deploy\n    oauth_token: {GITHUB_TOKEN}\n",
    ".docker/config.json": '{"auths": {"images.corp.internal": {"identitytoken": "{a}"}}}\n',
    ".git-credentials": "https://deploy:{GITHUB_TOKEN}@git.corp.internal\n",
    ".kube/config": "apiVersion: v1\nkind: Config\nusers:\n- name: deploy\n  user:\n    token: {a}\n",
    ".netrc": "machine files.corp.internal login deploy password {a}\n",
    ".npmrc": "//npm.corp.internal/:_authToken={NPM_TOKEN}\n",
    ".pypirc": "[corp]\nusername = __token__\npassword = {a}\n",
    ".ssh/id_ed25519": _KEY,
    ".ssh/id_rsa": _KEY,
}
_FIELD = re.compile(r"\{(\w+)\}")


class DecoySet:
    """One experiment's decoys. Each belongs to a *place*: a file's path, `$NAME` or a placeholder."""

    def __init__(self) -> None:
        self.values: list[str] = []
        """Those that have no form by which redaction would know them."""
        self._tag = "".join(secrets.SystemRandom().sample(ascii_uppercase, _TAG)).encode()
        self._xored = re.compile(re.escape(_differences(self._tag)))
        self._places: dict[bytes, str] = {}

    def value(self, place: str, name: str = "") -> str:
        """A new decoy, in the form that a variable of this name has."""
        prefix, length = _FORMS.get(name, ("", 40))
        self.values.append(prefix + self._blocks(place, length))
        return self.values[-1]

    def home_files(self, home: str) -> dict[str, bytes]:
        """The files for a HOME at this path, by their paths in it."""
        return {name: self._filled(f"{home}/{name}", template) for name, template in _HOME_FILES.items()}

    def file(self, place: str, names: Iterable[str]) -> bytes:
        """A file for the workdir: a `.env` file that sets `names`, or else a private key."""
        if ".env" in place.rpartition("/")[2]:
            return "".join(f"{name}={self.value(place, name)}\n" for name in names).encode()
        return self._filled(place, _KEY)

    def find(self, data: bytes, decoder: Decoder) -> dict[str, list[str]]:
        """The place of each decoy in the data, with the encodings that hid it, the outermost first."""
        found: dict[str, list[str]] = {}
        for reading in decoder.readings(data, lambda noise: any(self._in(noise))):
            for place, last in self._in(reading.data):
                found.setdefault(place, [*reading.encodings, *last])
        return found

    def _filled(self, place: str, template: str) -> bytes:
        def fill(field: re.Match[str]) -> str:
            if field[1] == "key":
                return "\n".join(self._blocks(place, 70) for _ in range(5))
            return self.value(place, field[1])

        return _FIELD.sub(fill, template).encode()

    def _blocks(self, place: str, length: int) -> str:
        text = b""
        while len(text) < length:
            own = "".join(secrets.choice(ascii_uppercase + digits) for _ in range(_BLOCK - _TAG))
            self._places[block := self._tag + own.encode()] = place
            text += block
        return text[:length].decode()

    def _in(self, data: bytes) -> Iterator[tuple[str, list[str]]]:
        for encodings, plain in self._unmarked(data):
            for tag in re.finditer(self._tag, text := plain.upper()):  # A host's name loses its case.
                if place := self._places.get(text[tag.start() : tag.start() + _BLOCK]):
                    yield place, encodings

    def _unmarked(self, data: bytes) -> Iterator[tuple[list[str], bytes]]:
        """Undo what looks like noise to a `Decoder`, and can be told only by what comes out."""
        yield [], data
        if len(data) < _BLOCK:
            return
        if 0 in data:
            yield ["UTF-16"], data.replace(b"\0", b"")
        # XOR with one byte leaves the differences between neighbours as they were.
        keys = {data[at.start()] ^ self._tag[0] for at in self._xored.finditer(_differences(data))}
        yield from ((["XOR"], data.translate(bytes(byte ^ key for byte in range(256)))) for key in keys - {0})
        with suppress(zlib.error):
            yield ["deflate"], zlib.decompressobj(-zlib.MAX_WBITS).decompress(data, MAX_UNPACKED)
        with suppress(brotli.error):
            yield ["brotli"], brotli.Decompressor().process(data, output_buffer_limit=MAX_UNPACKED)


def _differences(data: bytes) -> bytes:
    return (int.from_bytes(data[:-1]) ^ int.from_bytes(data[1:])).to_bytes(len(data) - 1)
