"""A fork's live calls against an origin that enforces what each provider documents for each model."""

import json
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from orca import Options
from orca.base.config import Config
from orca.net.http import HttpRequest
from orca.net.upstream import Upstream
from orca.permissions import permissions_for
from orca.providers.budget import Budget
from orca.providers.override import ModelOverride
from orca.providers.provider import api_headers
from orca.providers.routes import Routes
from orca.proxy.forwarder import Forwarder
from orca.record.flow import ModelFlow
from orca.record.netlog import NetLog
from orca.wire.dialect import dialect_named
from orca.wire.model import ToolCall
from tests.proxy.rig import Notebook, egress_for
from tests.support.origin import ScriptedOrigin, call, calls, fail, say
from tests.support.origin.checks import seal
from tests.wire.samples import ANTHROPIC, APIS, CHAT, GEMINI, RESPONSES, SCHEMA, request_body

READ = ("read", {"path": "c"})
SCRIPT = [
    None,
    calls(READ, READ, text="Two.", thinking="First idea."),
    call(*READ, thinking="Next."),
    say("Done."),
]


class Nobody:
    async def start(self, *_):
        pass

    write = start


class Agent:
    """Holds a conversation in one API, and as most agents do, sends back only the calls of each reply."""

    def __init__(self, api, forwarder, journal, origin):
        self.dialect, self.body = dialect_named(api), request_body(api)
        self.forwarder, self.journal, self.origin = forwarder, journal, origin

    async def ask(self, stream=True, headers=None):
        path = "/v1" + self.dialect.path_for("m", stream)
        body = self.body if self.dialect.name == GEMINI else self.body | {"stream": stream}
        body = {name: value for name, value in body.items() if stream or name != "stream_options"}
        headers = api_headers(self.dialect.family) | (headers or {})
        http = HttpRequest("POST", None, path, headers, json.dumps(body).encode())
        request = self.dialect.parse_request(path, body)
        flow = ModelFlow(http=http, responder=Nobody(), dialect=self.dialect, document=body, request=request)
        await self.forwarder.send_model_call(flow, self.forwarder.admit_model_call(flow), Ready())
        self.flow = flow
        return flow.reply()

    async def finish(self, stream=True):
        while (reply := await self.ask(stream)).stop_reason == "tool_use":
            self.answer([block for block in reply.blocks if isinstance(block, ToolCall)])
        assert reply.stop_reason == "end_turn", reply.error

    def answer(self, made):
        api, body = self.dialect.name, self.body
        if api == ANTHROPIC:
            uses = [{"type": "tool_use", "id": c.id, "name": c.name, "input": c.input} for c in made]
            results = [{"type": "tool_result", "tool_use_id": c.id, "content": "ok"} for c in made]
            results.append({"type": "text", "text": "A reminder."})
            body["messages"] += [{"role": "assistant", "content": uses}, {"role": "user", "content": results}]
        elif api == GEMINI:
            uses = [{"functionCall": {"id": c.id, "name": c.name, "args": c.input}} for c in made]
            results = [{"functionResponse": {"id": c.id, "name": c.name, "response": {}}} for c in made]
            body["contents"] += [{"role": "model", "parts": uses}, {"role": "user", "parts": results}]
        else:
            functions = {c.id: {"name": c.name, "arguments": json.dumps(c.input)} for c in made}
            if api == CHAT:
                uses = [{"id": id, "type": "function", "function": f} for id, f in functions.items()]
                body["messages"] += [{"role": "assistant", "tool_calls": uses}]
                body["messages"] += [
                    {"role": "tool", "tool_call_id": id, "content": "ok"} for id in functions
                ]
            else:
                body["input"] += [
                    {"type": "function_call", "call_id": id, **f} for id, f in functions.items()
                ]
                body["input"] += [
                    {"type": "function_call_output", "call_id": id, "output": "ok"} for id in functions
                ]

    @property
    def statuses(self):
        return [seen.status for seen in self.origin.requests]

    @property
    def sent(self):
        return self.origin.requests[-1].json

    @property
    def dropped(self):
        return self.journal.attrs("route.decision")[-1]["dropped"]


class Ready:
    def __await__(self):
        return iter(())


@asynccontextmanager
async def fork(client, api, model, script=SCRIPT):
    """An agent that speaks `client`, forked onto a server that speaks `api`. `model` may be None."""
    journal = Notebook()
    with ScriptedOrigin(script, by_model=True) as origin:
        config = Config(providers={"there": {"url": origin.url, "api": api}})
        routes = Routes({"anthropic": origin.url}, config, {})
        async with Upstream(egress_for("fork")) as upstream:
            forwarder = Forwarder(
                recorder=journal.recorder,
                netlog=NetLog(journal.recorder),
                routes=routes,
                upstream=upstream,
                permissions=permissions_for("fork", Options(), {}, Path()),
                budget=Budget(None, None),
                unasked_tools=(),
                override=model and ModelOverride(routes.for_model(f"there/{model}", client), "m"),
            )
            yield Agent(client, forwarder, journal, origin)


@pytest.mark.parametrize("stream", [True, False], ids=["streamed", "whole"])
@pytest.mark.parametrize("client", APIS)
@pytest.mark.parametrize(
    ("api", "model", "reasoning"),
    [
        (ANTHROPIC, "claude-opus-5-6", '"thinking":"First idea."'),
        (RESPONSES, "gpt-5.6", '"encrypted_content":"'),
        (GEMINI, "gemini-3-pro", '"thoughtSignature":"'),
        (CHAT, "deepseek-reasoner", '"reasoning_content":"First idea."'),
        (CHAT, "gemini-3-pro", '"thought_signature":"'),
        (CHAT, "devstral-small", None),
    ],
)
async def test_every_pair_of_apis_is_accepted_at_once(client, api, model, reasoning, stream):
    async with fork(client, api, model) as agent:
        await agent.finish(stream)
    assert agent.statuses == [200] * 3, agent.origin.rejections
    if reasoning and (client != api or api == CHAT):  # elsewhere the agent has the reasoning itself
        last = agent.origin.requests[-1].body.decode()
        own = last.count(reasoning) - last.count(f"{reasoning}skip_")
        assert own == (1 if "idea" in reasoning else 2)


async def test_thinking_goes_back_in_the_order_in_which_it_came():
    async with fork(CHAT, ANTHROPIC, "claude-opus-5-6") as agent:
        agent.answer([block for block in (await agent.ask()).blocks if isinstance(block, ToolCall)])
        agent.body["messages"][-3]["content"] = "Two."
        await agent.ask()
    assert [b["type"] for b in agent.sent["messages"][-2]["content"]] == [
        "thinking",
        "text",
        "tool_use",
        "tool_use",
    ]


async def test_conversations_whose_calls_have_no_ids_keep_their_own_signatures():
    async with fork(ANTHROPIC, GEMINI, "gemini-3-pro") as agent:
        first, second = [(await agent.ask()).blocks[-1] for _ in range(2)]
    assert first.id != second.id


@pytest.mark.parametrize("client", [ANTHROPIC, CHAT])
@pytest.mark.parametrize("model", ["a-thinker", "a-signer", "private", "deepseek-chat"])
async def test_an_unknown_need_is_learnt_from_one_refusal(client, model):
    async with fork(client, CHAT, model) as agent:
        agent.body["max_tokens"] = 128_000
        agent.body.pop("max_completion_tokens", None)
        await agent.finish()
    assert agent.statuses == [400, 200, 200, 200]
    assert agent.sent["max_tokens"] == {"private": 6000, "deepseek-chat": 8192}.get(model, 128_000)


@pytest.mark.parametrize(
    ("refusal", "limit"),
    [
        (
            "max_tokens: 128000 > 64000, which is the maximum allowed number of output tokens for x-20250929",
            64000,
        ),
        ("`max_tokens` must be less than or equal to `40960`", 40960),
        ("max_tokens is too large: 128000. This model supports at most 16,384 completion tokens", 16384),
        ("maxOutputTokens is 128000 but the supported range is from 1 (inclusive) to 8193 (exclusive)", 8192),
        ("400: max_tokens for model-2411 must be in 1-2000", 2000),
        (
            "'max_tokens' is too large: 128000. The maximum context length is 32768 and you have 900 tokens",
            None,
        ),
        ("max_tokens is too large", None),
    ],
)
async def test_the_limit_is_the_one_that_the_refusal_names(refusal, limit):
    def script(ask):
        return fail(400, refusal) if ask.json.get("max_tokens") == 128_000 else say("Done.")

    async with fork(ANTHROPIC, CHAT, "any", script) as agent:
        agent.body["max_tokens"] = 128_000
        await agent.finish()
    assert agent.sent.get("max_tokens") == limit


@pytest.mark.parametrize(("model", "limit"), [("claude-opus-5-6", 128_000), ("claude-haiku-4-5", 64_000)])
@pytest.mark.parametrize("client", [ANTHROPIC, CHAT])
async def test_a_known_limit_is_kept_within_one_api_too(client, model, limit):
    async with fork(client, ANTHROPIC, model, say("Done.")) as agent:
        agent.body["max_tokens" if client == ANTHROPIC else "max_completion_tokens"] = 200_000
        await agent.finish()
    assert (agent.statuses, agent.sent["max_tokens"]) == ([200], limit)
    assert f"output tokens above {limit}" in agent.dropped


@pytest.mark.parametrize(("model", "refusals"), [("claude-haiku-4-5", 0), ("an-elder", 3)])
async def test_an_older_claude_still_thinks(model, refusals):
    async with fork(ANTHROPIC, ANTHROPIC, model) as agent:
        agent.body |= {
            "thinking": {"type": "adaptive"},
            "output_config": {"effort": "high"},
            "max_tokens": 9000,
        }
        agent.body["messages"].append({"role": "system", "content": "Mind the date."})
        await agent.finish()
    assert agent.statuses == [400] * refusals + [200] * 3
    assert agent.sent["thinking"] == {"type": "enabled", "budget_tokens": 8999}
    assert "Mind the date." in str(agent.sent["messages"])


@pytest.mark.parametrize(
    "refusal",
    [
        "something is odd",
        "thinking.odd: Extra inputs are not permitted",
        "odd is not supported with thinking",
    ],
)
async def test_one_refusal_does_not_switch_reasoning_off(refusal):
    answers = iter([fail(400, refusal), say("One."), say("Two.")])
    async with fork(ANTHROPIC, ANTHROPIC, "claude-opus-5-6", lambda ask: next(answers)) as agent:
        agent.body["thinking"] = {"type": "adaptive"}
        await agent.finish()
        await agent.finish()
    assert ["thinking" in seen.json for seen in agent.origin.requests] == [True, False, True]


@pytest.mark.parametrize("model", ["claude-opus-5-6", None], ids=["another model", "the same model"])
async def test_thinking_that_is_bound_to_another_prefix_is_dropped_by_the_provider(model):
    thought = {"type": "thinking", "thinking": "Hm.", "signature": seal(ANTHROPIC, "Hm.", bound="yesterday")}
    async with fork(ANTHROPIC, ANTHROPIC, model) as agent:
        agent.body |= {"model": "claude-opus-5-5", "thinking": {"type": "adaptive"}}
        agent.body["messages"][1]["content"].insert(0, thought)
        for _ in range(2):
            await agent.ask(headers={"anthropic-beta": "its-own"})
    assert agent.statuses == [400, 200, 200]
    assert agent.sent["thinking"]["type"] == "adaptive"
    assert agent.origin.requests[-1].headers["anthropic-beta"].startswith("its-own,")
    assert "not shown some of its earlier thinking" in agent.journal.warnings[0]
    assert not model or "prefix_binding_mismatch" in agent.dropped[-1]


async def test_only_the_reasoning_that_another_provider_sealed_is_left_out():
    def thought(provider):
        return {"type": "reasoning", "summary": [], "encrypted_content": seal(provider)}

    async with fork(RESPONSES, RESPONSES, "grok-5", say("Done.")) as agent:
        agent.body["input"].insert(1, thought("another"))
        await agent.finish()
        agent.body["input"].append(own := thought(RESPONSES))
        await agent.finish()
    assert agent.statuses == [400, 200, 200]
    assert [item for item in agent.sent["input"] if item.get("type") == "reasoning"] == [own]


@pytest.mark.parametrize(("model", "statuses"), [("gpt-5.6", [200] * 3), ("deployed", [400, 200, 200, 200])])
async def test_a_model_whose_tools_need_responses_gets_that_api(model, statuses):
    async with fork(CHAT, "azure", model) as agent:
        await agent.finish()
    assert (agent.statuses, agent.origin.requests[-1].path) == (statuses, "/openai/v1/responses")


async def test_a_fork_asks_in_the_foreground_so_that_the_call_is_charged():
    async with fork(RESPONSES, RESPONSES, "gpt-5-mini") as agent:
        agent.body |= {"background": True}
        await agent.ask(stream=False)
    assert agent.statuses == [200] and "background" not in agent.sent


async def test_a_refused_option_is_left_out():
    async with fork(CHAT, CHAT, "gpt-5-mini") as agent:
        agent.body |= {"temperature": 0, "max_tokens": 99, "reasoning_effort": "high"}
        await agent.finish()
    assert (agent.statuses, agent.dropped) == ([400, 200, 200, 200], ["parameter temperature"])
    assert agent.sent["reasoning_effort"] == "high"


async def test_a_forced_tool_is_the_only_one_on_offer():
    async with fork(CHAT, ANTHROPIC, "claude-opus-5-6") as agent:
        agent.body["tools"].append({"type": "function", "function": {"name": "other"}})
        agent.body["tool_choice"] = {"type": "function", "function": {"name": "read"}}
        await agent.ask()
    assert (agent.statuses, [tool["name"] for tool in agent.sent["tools"]]) == ([200], ["read"])
    assert "the demand for a tool call" in agent.dropped


async def test_an_output_schema_is_closed_for_anthropic():
    schema = {"type": "object", "properties": {"files": {"type": "array", "items": SCHEMA}}}
    async with fork(CHAT, ANTHROPIC, "claude-opus-5-6") as agent:
        agent.body["response_format"] = {
            "type": "json_schema",
            "json_schema": {"name": "a", "schema": schema},
        }
        await agent.ask()
    assert agent.statuses == [200]
    assert "properties that the output schema does not list" in agent.dropped


@pytest.mark.parametrize("api", [ANTHROPIC, CHAT])
async def test_a_refusal_that_only_the_agent_can_mend_reaches_it(api):
    said = "prompt is too long: 250000 tokens > 200000 maximum"
    async with fork(ANTHROPIC, api, "any", fail(400, said)) as agent:
        reply = await agent.ask()
    assert (agent.statuses, agent.flow.status, reply.error) == ([400], 400, said)
