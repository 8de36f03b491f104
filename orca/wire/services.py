"""The paths of a model API, other than inference, that a program needs in order to call a model.

No path here lists what an account has stored, so an agent reaches only the objects whose ids it knows.
"""

import re
from typing import Literal

Service = Literal["support", "tool"]

_STORES = "files|uploads|conversations|vector_stores|containers|cachedContents|fileSearchStores"
_PREFIX = r"(?:(?:/[\w.-]+)*?/v\d\w*|/openai|/backend-api/codex)?"
_PATHS: tuple[tuple[str, str, Service], ...] = (
    ("POST", r".*(/messages/count_tokens|/responses/(compact|input_tokens)|:countTokens)", "support"),
    ("GET", r".*/models(/[^/]+)?", "support"),
    # Bedrock's and Vertex's token counts, and their models that have a format of their own.
    ("POST", r".*(/model/[^/]+/(count-tokens|invoke[\w-]*)|/models/[^/]+:(\w*P|p)redict)", "support"),
    ("GET", r".*/inference-profiles(/[^/]+)?", "support"),
    ("POST", rf"{_PREFIX}/({_STORES})", "support"),
    ("GET POST PATCH DELETE", rf"{_PREFIX}/({_STORES}|responses)/[^/].*", "support"),
    ("POST", rf"{_PREFIX}/(alpha/search|images/(generations|edits))", "tool"),
)


def service_of(method: str, path: str) -> Service | None:
    """What kind of call this is: a tool that the provider runs, another help to inference, or neither."""
    rows = (row for row in _PATHS if method in row[0].split())
    return next((service for _, pattern, service in rows if re.fullmatch(pattern, path)), None)
