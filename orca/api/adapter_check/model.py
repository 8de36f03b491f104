"""Answer from the script in every model API, and send all of an agent's model calls there."""

import json
import uuid
from dataclasses import replace

from orca.api.adapter_check.script import next_step
from orca.net.addresses import Origin
from orca.providers.provider import VENDORS, Provider
from orca.providers.routes import Routes
from orca.wire.dialect import CHAT, dialect_for
from orca.wire.shape import Object
from orca.wire.translate import Translation


class ScriptedRoutes(Routes):
    """No key is loaded, and a server that the agent's settings name gets none of its model calls."""

    def __init__(self, url: str) -> None:
        super().__init__(dict.fromkeys(VENDORS, url), None, {})

    def for_call(self, family: str, origin: Origin | None, path: str, *, named: bool) -> Provider:
        """The scripted model, for a model call to any server."""
        return super().for_call(family, None if dialect_for("POST", path) else origin, path, named=named)


def scripted_reply(workdir: str, path: str, body: bytes) -> tuple[str, bytes] | None:
    """The script speaks Chat Completions, and is translated as a fork's model is."""
    if (dialect := dialect_for("POST", path)) is None:
        return None
    request = dialect.parse_request(path, json.loads(body))
    own_tools = tuple(tool for tool in request.tools if tool.kind != "hosted")
    translation = Translation(replace(request, tools=own_tools, params={}), CHAT, request.model)
    step = next_step(request, [tool["function"] for tool in translation.body.get("tools", ())], workdir)
    choice: Object = {"message": {"content": step}, "finish_reason": "stop"}
    if not isinstance(step, str):
        function = {"name": step[0], "arguments": json.dumps(step[1])}
        call = {"id": f"call_{uuid.uuid4().hex[:24]}", "type": "function", "function": function}
        choice = {"message": {"tool_calls": [call]}, "finish_reason": "tool_calls"}
    reply = {"choices": [choice], "usage": {"prompt_tokens": 1, "completion_tokens": 1}}
    content_type = translation.start(200)
    return content_type, translation.feed(json.dumps(reply).encode()) + translation.finish()
