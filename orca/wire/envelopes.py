"""The Messages API as Bedrock and Vertex take it: the model is in the path, and the version in the body."""

import re
from base64 import b64decode
from collections.abc import Mapping
from contextlib import suppress

from orca.wire.model import Request
from orca.wire.shape import Object, as_list, as_object, as_text, dumps, loads, without

BETAS = "anthropic-beta"
_VERSION = "anthropic-version"
# Each cloud has its own name for the API's first version. Later versions have one name everywhere.
_FIRST, _BEDROCKS_FIRST, _VERTEXS_FIRST = "2023-06-01", "bedrock-2023-05-31", "vertex-2023-10-16"
FIELDS = ("anthropic_version", "anthropic_beta")
"""What a cloud has in the body, and Anthropic's own API in headers."""

Headers = dict[str, str]


def unwrapped(request: Request, body: Object, headers: Mapping[str, str]) -> tuple[Object, Headers]:
    """A call that was made for a cloud, as Anthropic's own API takes it. Any other stays as it is."""
    if "anthropic_version" not in body:
        return body, dict(headers)
    plain = without(body, FIELDS) | {"model": request.model, "stream": request.stream}
    flags = list(map(as_text, as_list(body.get("anthropic_beta")))) or betas_in(headers)
    flags = [flag for flag in flags if flag.isascii() and flag.isprintable()]
    later = re.fullmatch(r"[0-9-]+", as_text(body["anthropic_version"]))
    kept = without(dict(headers), (BETAS,)) | {_VERSION: later[0] if later else _FIRST}
    return plain, kept | ({BETAS: ",".join(flags)} if flags else {})


def for_bedrock(body: Object, headers: Mapping[str, str]) -> tuple[Object, Headers]:
    """The body and headers of a plain call, for Invoke."""
    betas = {"anthropic_beta": flags} if (flags := betas_in(headers)) else {}
    wrapped = without(body, ("model", "stream")) | _version(headers, _BEDROCKS_FIRST) | betas
    return wrapped, without(dict(headers), (BETAS, "accept"))


def for_vertex(body: Object, headers: Mapping[str, str]) -> Object:
    """The body of a plain call, for rawPredict."""
    return without(body, ("model",)) | _version(headers, _VERTEXS_FIRST)


def _version(headers: Mapping[str, str], first: str) -> Object:
    version = headers.get(_VERSION, _FIRST)
    return {"anthropic_version": first if version == _FIRST else version}


def betas_in(headers: Mapping[str, str]) -> list[str]:
    """The flags of Anthropic's beta header."""
    return headers.get(BETAS, "").replace(",", " ").split()


def readable(path: str, body: bytes) -> bytes:
    """A request's body, less the base64 in which Bedrock's token count would hide a secret from redaction."""
    if path.endswith("/count-tokens"):
        with suppress(ValueError):
            document = as_object(loads(body.decode()))
            call = as_object(as_object(document.get("input")).get("invokeModel"))
            call["body"] = loads(b64decode(as_text(call.get("body"))).decode())
            return dumps(document, escaped=True).encode()
    return body
