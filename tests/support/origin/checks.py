"""What the dialects share: refusals, ids, and seals that any instance of the origin can verify."""

import base64
import hashlib
import os
import random
import re
import string

_random = random.SystemRandom()  # Tests seed the global generator, and ids must still differ.


class Rejected(Exception):
    """The real API would refuse this request."""

    def __init__(self, message, status=400):
        super().__init__(message)
        self.status = status


def require(condition, message):
    if not condition:
        raise Rejected(message)


def check_fields(value, where, required, optional=""):
    """`required` and `optional` are names with spaces between."""
    require(isinstance(value, dict), f"{where}: Input should be an object")
    for name in required.split():
        require(value.get(name) is not None, f"{where}.{name}: Field required")
    for name in value.keys() - f"{required} {optional}".split():
        raise Rejected(f"{where}.{name}: Extra inputs are not permitted")


def check_typed(value, where, shapes):
    """`shapes` maps a type to its (required, optional) fields, or to None if they are not checked."""
    kind = value.get("type")
    require(kind in shapes, f"{where}: Input tag {kind!r} does not match any of the expected tags")
    if shapes[kind]:
        check_fields(value, where, f"type {shapes[kind][0]}", shapes[kind][1])


def check_name(name, where, limit=64):
    valid = re.fullmatch(rf"[a-zA-Z0-9_-]{{1,{limit}}}", name)
    require(valid, f"{where}: {name!r} should match pattern '^[a-zA-Z0-9_-]{{1,{limit}}}$'")


def text_of(content):
    """The text of a string or of a list of parts."""
    if isinstance(content, str):
        return content
    return "\n".join(part["text"] for part in content or () if "text" in part)


def new_id(prefix, length=24, alphabet=string.ascii_letters + string.digits):
    return prefix + "".join(_random.choices(alphabet, k=length))


def seal(provider, text="", bound=""):
    """A random-looking token that only `provider` accepts, and only beside the same text."""
    nonce = os.urandom(64) + hashlib.sha256(bound.encode()).digest()
    return base64.b64encode(nonce + _digest(provider, text, nonce)).decode()


def is_sealed(token, provider, text=""):
    try:
        raw = base64.b64decode(token, validate=True)
    except ValueError:
        return False
    return raw[96:] == _digest(provider, text, raw[:96])


def is_bound(token, prefix):
    return base64.b64decode(token)[64:96] == hashlib.sha256(prefix.encode()).digest()


def _digest(provider, text, nonce):
    return hashlib.sha384(nonce + ascii((provider, text)).encode()).digest()
