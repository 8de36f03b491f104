"""Ask a model server which models it has."""

import asyncio
import json

from orca.net.egress import EgressRules
from orca.net.upstream import Upstream, UpstreamError
from orca.providers.outgoing import ANTHROPIC_VERSION
from orca.providers.routes import Endpoint

SECONDS = 15
MAX_LIST = 16 << 20
_PATHS = {"anthropic": "/v1/models?limit=1000", "gemini": "/v1beta/models?pageSize=1000"}


async def list_models(endpoint: Endpoint) -> list[str]:
    """The names that the server gives. An error never quotes its reply, which may hold the key."""
    api = endpoint.dialects[0]
    url = endpoint.url_for(_PATHS.get(api, "/v1/models"))
    headers = {"anthropic-version": ANTHROPIC_VERSION} if api == "anthropic" else {}
    headers = endpoint.credential.sign(headers) if endpoint.credential else headers
    body = bytearray()
    try:
        async with (
            asyncio.timeout(SECONDS),
            Upstream(EgressRules("granted", ())) as upstream,
            upstream.request("GET", url, headers, b"", granted=True) as reply,
        ):
            if reply.status != 200:
                said = "refused the key" if reply.status in (401, 403) else "would not list its models"
                raise UpstreamError(f"{endpoint.origin} {said} ({reply.status})")
            async for chunk in reply.chunks():
                body += chunk
                if len(body) > MAX_LIST:
                    raise UpstreamError(f"the list from {endpoint.origin} is over {MAX_LIST >> 20} MiB")
        document = json.loads(body)
        entries = document if isinstance(document, list) else document.get("data", document.get("models"))
        return sorted({(entry.get("id") or entry["name"]).removeprefix("models/") for entry in entries})
    except TimeoutError:
        raise UpstreamError(f"{endpoint.origin} did not answer in {SECONDS} s") from None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise UpstreamError(f"{endpoint.origin} answered, but not with a list of models") from None
