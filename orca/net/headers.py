"""Headers as they cross the proxy: those about one connection or one encoding stay behind."""

from collections.abc import Iterable

_OF_ONE_HOP = frozenset(
    {
        "alt-svc",
        "connection",
        "content-encoding",
        "content-length",
        "expect",
        "host",
        "http2-settings",
        "keep-alive",
        "proxy-authenticate",
        "proxy-authorization",
        "proxy-connection",
        "te",
        "trailer",
        "transfer-encoding",
        "upgrade",
    }
)
_SEPARATORS = {"cookie": "; ", "set-cookie": "\n"}  # a cookie's date has a comma in it


def end_to_end(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    """By lower-case name. Repeats are joined by a comma, or for Set-Cookie by a line break."""
    merged: dict[str, str] = {}
    for name, value in pairs:
        name = name.lower()
        merged[name] = merged[name] + _SEPARATORS.get(name, ", ") + value if name in merged else value
    dropped = _OF_ONE_HOP.union(tokens(merged.get("connection", "")))
    return {name: value for name, value in merged.items() if name not in dropped}


def tokens(header: str) -> list[str]:
    """The members of a comma-separated header, in lower case and without their parameters."""
    return [name for member in header.split(",") if (name := member.partition(";")[0].strip().lower())]
