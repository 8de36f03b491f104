"""Short ways to write requests and match them."""

from orca.match.matcher import Matcher
from orca.match.rules import Rules
from orca.wire.model import Message, Request, Text, ToolCall, ToolResult


def user(*blocks):
    return Message("user", tuple(Text(block) if isinstance(block, str) else block for block in blocks))


def said(text):
    return Message("assistant", (Text(text),))


def notice(text):
    return Message("system", (Text(text),))


def ran(output, command="make", id="call_1", is_error=False):
    """A tool call and its result: two messages."""
    call = Message("assistant", (ToolCall(id, "Bash", {"command": command}),))
    return call, user(ToolResult(id, (Text(output),), is_error))


def request(*messages, model="m1", system="Be careful.", tools=(), stream=False, **params):
    messages = tuple(user(message) if isinstance(message, str) else message for message in messages)
    return Request("anthropic", model, (system,), messages, tools, stream, params)


def after(output, **options):
    """The request that follows one tool call."""
    return request("Fix add()", *ran(output, **options))


def matcher(*recorded, rules=None):
    return Matcher(range(len(recorded)), recorded.__getitem__, rules or Rules())


def take(recorded, live, rules=None):
    return matcher(recorded, rules=rules).take(live)
