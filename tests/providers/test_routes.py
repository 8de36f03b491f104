"""Which server gets a call, at which URL, with which key. Nothing is sent."""

import asyncio
import json
from hashlib import sha256

import pytest

from orca import OrcaError
from orca.adapters.base import DUMMY_KEY
from orca.base.config import Config
from orca.net.addresses import Origin
from orca.net.http import HttpRequest
from orca.providers.override import ModelOverride
from orca.providers.provider import Provider
from orca.providers.routes import Routes
from orca.record.flow import ModelFlow
from orca.wire.dialect import dialect_for
from orca.wire.reach import ways_out, without_tools

KEYS = {"ANTHROPIC_API_KEY": "a-key", "OPENAI_API_KEY": "o-key", "GEMINI_API_KEY": "g-key"}
PROVIDERS = {
    "local": {"url": "http://llm.test:8000/v1", "models": ["qwen*"]},
    "router": {"url": "https://router.test/api/v1", "api_key_env": "ROUTER_KEY"},
    "azure": {"url": "https://team.openai.azure.com", "api": "azure", "api_key": "z-key"},
    "old": {"url": "https://old.test/openai/deployments/first?api-version=2024-10-21", "api": "azure"},
}
BODY = {"model": "recorded", "max_tokens": 99, "messages": [{"role": "user", "content": "Hi"}]}


def routes(env=KEYS, **config):
    return Routes({}, Config.model_validate({"providers": PROVIDERS} | config), env | {"ROUTER_KEY": "r-key"})


def request_to(target, body=BODY):
    call = HttpRequest("POST", None, target, {"x-api-key": "the-agents-own"}, json.dumps(body).encode())
    dialect = dialect_for("POST", call.path)
    return call, dialect, dialect.parse_request(call.path, body)


def forked(model, target="/v1/messages?beta=true", known=None):
    call, dialect, request = request_to(target)
    route = (known or routes()).for_model(model, dialect.name)
    flow = ModelFlow(http=call, responder=None, dialect=dialect, document=BODY, request=request)
    outgoing = ModelOverride(route, "recorded").prepare(flow, portable=False).request
    return asyncio.run(route.provider.sign(outgoing))


@pytest.mark.parametrize(
    ("model", "url", "sent_as", "key"),
    [
        ("claude-haiku-4-5", "https://api.anthropic.com/v1/messages", "claude-haiku-4-5", "a-key"),
        ("gpt-5-mini", "https://api.openai.com/v1/responses", "gpt-5-mini", "o-key"),
        ("openai-chat/o3", "https://api.openai.com/v1/chat/completions", "o3", "o-key"),
        ("anthropic/next", "https://api.anthropic.com/v1/messages", "next", "a-key"),
        (
            "gemini-2.5-pro",
            "https://generativelanguage.googleapis.com/v1beta/models/gemini-2.5-pro:generateContent",
            None,
            "g-key",
        ),
        ("local/llama3:8b", "http://llm.test:8000/v1/chat/completions", "llama3:8b", None),
        ("qwen3-coder", "http://llm.test:8000/v1/chat/completions", "qwen3-coder", None),
        ("router/meta/llama", "https://router.test/api/v1/chat/completions", "meta/llama", "r-key"),
        ("azure/mine", "https://team.openai.azure.com/openai/v1/chat/completions", "mine", "z-key"),
        (
            "old/second",
            "https://old.test/openai/deployments/second/chat/completions?api-version=2024-10-21",
            "second",
            None,
        ),
    ],
)
def test_a_model_goes_to_its_own_server_with_only_that_servers_key(model, url, sent_as, key):
    outgoing = forked(model)
    assert (outgoing.url, json.loads(outgoing.body).get("model")) == (url, sent_as)
    carried = [value.removeprefix("Bearer ") for name, value in outgoing.headers.items() if "key" in value]
    assert carried == ([key] if key else []) and "the-agents-own" not in outgoing.headers.values()


def test_a_swap_within_azure_keeps_the_api_version_and_one_out_of_it_does_not():
    target = "/openai/deployments/first/chat/completions?api-version=2025-01-01"
    assert forked("azure/second", target).url == f"https://team.openai.azure.com{target}".replace(
        "first", "second"
    )
    assert forked("old/second", target).url == f"https://old.test{target}".replace("first", "second")
    assert forked("local/second", target).url == "http://llm.test:8000/v1/chat/completions"


@pytest.mark.parametrize(
    ("model", "env", "message"),
    [
        ("gpt-5", {}, "there is no key for gpt-5 at api.openai.com"),
        ("mystery", KEYS, "no provider is known"),
        ("bedrock/anthropic.claude", KEYS, "Amazon Bedrock needs AWS_REGION"),
        ("vertex_ai/gemini", KEYS, "Google Vertex AI needs ANTHROPIC_VERTEX_PROJECT_ID"),
    ],
)
def test_a_model_that_cannot_be_reached_is_refused_by_name(model, env, message):
    with pytest.raises(OrcaError, match=message):
        routes(env).for_model(model, "anthropic")


def test_a_gateway_serves_every_model_and_gets_no_vendors_key():
    known = routes(gateway={"url": "https://gate.test", "api_key": "w-key"})
    for model in ("claude-haiku-4-5", "gpt-5", "openai/gpt-5", "mystery"):
        outgoing = forked(model, known=known)
        assert outgoing.url.startswith("https://gate.test/v1/") and outgoing.secrets == ("w-key",)
        assert json.loads(outgoing.body)["model"] == model
    moved = routes(
        KEYS | {"ORCA_GATEWAY_URL": "https://other.test"},
        gateway={"url": "https://gate.test", "api_key": "w"},
    )
    assert forked("gpt-5", known=moved).secrets == ()


@pytest.mark.parametrize(
    ("base", "target", "url"),
    [
        ("https://h.test", "/v1/messages?beta=true", "https://h.test/v1/messages?beta=true"),
        ("https://h.test/v1/", "/v1/messages", "https://h.test/v1/messages"),
        ("https://h.test/api/paas/v4", "/v1/chat/completions", "https://h.test/api/paas/v4/chat/completions"),
        ("https://h.test/v1", "/v1beta/models", "https://h.test/v1beta/models"),
        ("https://h.test/openai", "/openai/responses?a=1", "https://h.test/openai/responses?a=1"),
        ("https://h.test?a=1&b=2", "/v1/responses?a=3", "https://h.test/v1/responses?b=2&a=3"),
    ],
)
def test_a_base_url_works_with_or_without_its_version(base, target, url):
    assert Provider("any", base).url_for(target) == url


@pytest.mark.parametrize("host", ["router.test", "unknown.test"])
@pytest.mark.parametrize("target", ["/messages", "/api/v1/chat/completions?a=1&a=1&&b", "/openai/v1/x"])
def test_a_url_that_the_agent_spelled_out_is_left_alone(host, target):
    origin = Origin("https", host, 443)
    call = HttpRequest("POST", origin, target, {}, b"")
    provider = routes().for_call("openai", origin, call.path, named=True)
    outgoing = asyncio.run(provider.sign(provider.prepare(call, agent_auth=False)))
    assert outgoing.url == f"https://{host}{target}"
    assert outgoing.secrets == (("r-key",) if host == "router.test" else ())


@pytest.mark.parametrize(
    ("model", "tools", "side", "swapped"),
    [
        ("main", False, False, True),
        ("main", False, True, False),
        ("small", True, False, False),
        ("unseen", False, False, False),
        ("unseen", True, False, True),
    ],
)
def test_side_calls_and_helper_models_keep_their_own_model(model, tools, side, swapped):
    offered = {"tools": [{"name": "t", "input_schema": {"type": "object"}}]} if tools else {}
    _, _, request = request_to("/v1/messages", BODY | {"model": model} | offered)
    swap = ModelOverride(routes().for_model("gpt-5", "anthropic"), "main", frozenset({"small"}))
    assert swap.applies(request, side) == swapped


def test_a_withheld_tool_goes_from_wherever_it_was_offered():
    tools = [{"type": "web_search"}, {"type": "function", "name": "web_search"}]
    body = {"model": "m", "tools": tools, "input": [{"type": "additional_tools", "tools": tools}]}
    assert ways_out(request_to("/v1/responses", body)[2])
    request = request_to("/v1/responses", without_tools(body, ["web_search"]))[2]
    assert not ways_out(request) and {tool.kind for tool in request.tools} == {"function"}


@pytest.mark.parametrize(
    ("origin", "path", "name"),
    [
        (Origin("https", "router.test", 443), "/api/v1/chat/completions", "router"),
        (None, "/openai/v1/responses", "azure"),
    ],
)
def test_a_strangers_agent_cannot_pick_a_provider_by_its_address(origin, path, name):
    known = routes()
    assert known.for_call("openai", origin, path, named=True).name == name
    reached = known.for_call("openai", origin, path, named=False)
    assert reached == (Provider.unknown(origin) if origin else known.families["openai"])
    assert known.for_model(f"{name}/any", "openai").provider == known.named[name]


class RequestSignature:
    """A credential like those of the clouds: it waits for something, and signs the whole request."""

    def secrets(self):
        return ("signing-key",)

    async def sign(self, request):
        await asyncio.sleep(0)
        return {"authorization": f"{request.method} {request.url} {sha256(request.body).hexdigest()}"}


@pytest.mark.parametrize(
    ("brought", "agent_auth", "signed"), [("own", True, False), ("own", False, True), (DUMMY_KEY, True, True)]
)
async def test_a_credential_signs_the_final_request_unless_the_agent_may_use_its_own(
    brought, agent_auth, signed
):
    provider = Provider("cloud", "https://cloud.test/base", credential=RequestSignature())
    http = HttpRequest("POST", None, "/v1/messages", {"x-api-key": brought}, b"body")
    sent = await provider.sign(provider.prepare(http, agent_auth=agent_auth))
    signature = f"POST https://cloud.test/base/v1/messages {sha256(b'body').hexdigest()}"
    assert sent.headers == ({"authorization": signature} if signed else {"x-api-key": "own"})
    assert sent.secrets == (("signing-key",) if signed else ())


@pytest.mark.parametrize(("mode", "is_way_out"), [("off", False), ("auto", True), ("on", True)])
def test_the_web_search_of_xai_is_a_way_out_unless_it_is_off(mode, is_way_out):
    body = {"model": "grok-4", "messages": [], "search_parameters": {"mode": mode}}
    assert bool(ways_out(request_to("/v1/chat/completions", body)[2])) == is_way_out
