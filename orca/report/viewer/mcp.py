"""An MCP message as its reader wants it: what was asked or answered, with the JSON-RPC around it folded."""

from collections.abc import Iterator

from orca.report.viewer.parts import Budget, Part, pretty
from orca.trace.jsonio import Json


def mcp_parts(message: Json, budget: Budget) -> Iterator[Part]:
    """The arguments, the text of the result or the error, and then the whole message."""
    if arguments := _within(message, "params", "arguments"):
        yield budget.part("code", pretty(arguments), "Arguments")
    blocks = _within(message, "result", "content") or _within(message, "result", "contents")
    for block in blocks if isinstance(blocks, list) else ():
        if text := _within(block, "text"):
            yield budget.part("stdout", pretty(text), "Result")
    if error := _within(message, "error", "message"):
        yield budget.part("stderr", pretty(error), "Error")
    yield budget.part("raw", pretty(message), "The whole message")


def _within(value: Json, *keys: str) -> Json:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value
