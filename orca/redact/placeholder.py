"""The placeholder that replaces a secret: `<secret:KIND:HASH>`."""

import hashlib
import re

PLACEHOLDER = re.compile(r"<secret:(?P<kind>[a-z0-9_]+):(?P<hash>[0-9a-f]{8})>")


def placeholder_for(secret: str, kind: str, salt: bytes) -> str:
    """Make a secret's placeholder. Without the salt, it reveals nothing about the secret."""
    digest = hashlib.sha256(salt + secret.encode("utf-8", "surrogatepass")).hexdigest()
    return f"<secret:{kind}:{digest[:8]}>"


def kind_of(placeholder: str) -> str:
    """The rule that a placeholder stands for."""
    return PLACEHOLDER.sub(r"\g<kind>", placeholder)


def placeholders(text: str) -> list[str]:
    """The placeholders in a text, in order, with repeats."""
    return [match[0] for match in PLACEHOLDER.finditer(text)]
