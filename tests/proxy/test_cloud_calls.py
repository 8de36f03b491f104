"""Live calls to an origin that checks each cloud's signature or token, and the form of its requests."""

import base64
import importlib
import json
import os
import sys
from contextlib import asynccontextmanager
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from orca import Options
from orca.adapters.servers import CloudSettings, Server
from orca.base.errors import OrcaError
from orca.net.http import HttpRequest
from orca.net.upstream import Upstream
from orca.permissions import permissions_for
from orca.providers.budget import Budget
from orca.providers.override import ModelOverride
from orca.providers.routes import Routes
from orca.proxy.forwarder import Forwarder
from orca.proxy.handler import RequestHandler
from orca.record.netlog import NetLog
from tests.proxy.rig import Notebook, egress_for
from tests.proxy.test_fork_requests import SCRIPT, Agent
from tests.support.bare import offline
from tests.support.clouds import AWS_KEYS, printer, variables_for
from tests.support.origin import converse, fail, say
from tests.support.origin.checks import seal
from tests.support.origin.clouds import NEWER, CloudOrigin, chunk_frame
from tests.wire.samples import ANTHROPIC, APIS

CLAUDE = "eu.anthropic.claude-opus-5-6-v1:0"
ARN = "arn:aws:bedrock:eu-west-1:123456789012:application-inference-profile/abc"
HELLO = {
    "anthropic_version": "bedrock-2023-05-31",
    "max_tokens": 9,
    "messages": [{"role": "user", "content": "Hi"}],
}
INVOKE = "/bedrock/model/m/invoke"


@pytest.fixture(autouse=True, scope="module")
def loaded_before_the_children():
    importlib.import_module("botocore.auth")
    converse.request_shape()


class Host:
    """The host's side of a run, for a user who has set up one cloud."""

    def __init__(self, origin, upstream):
        self.origin, self.upstream, self.journal = origin, upstream, Notebook()
        self.writable, self.aws_export = [], None

    def start(self, mode="record", model=None, client=ANTHROPIC, own=True):
        settings = CloudSettings(env=os.environ, aws_export=self.aws_export)
        found = [Server(family="anthropic", cloud=settings)]
        routes, recorder = Routes({}, None, os.environ, found, self.writable), self.journal.recorder
        self.forwarder = Forwarder(
            recorder=recorder,
            netlog=NetLog(recorder),
            routes=routes,
            upstream=self.upstream,
            permissions=permissions_for(mode, Options(max_cost=None), {} if own else None, Path()),
            budget=Budget(None, None),
            unasked_tools=(),
            override=model and ModelOverride(routes.for_model(model, client), "m"),
        )
        return Agent(client, self.forwarder, self.journal, self.origin)

    async def post(self, path, body=HELLO, method="POST", headers=()):
        """The status and body that the agent gets."""
        recorder, answer = self.journal.recorder, Answer()
        handler = RequestHandler(recorder, NetLog(recorder), lambda _: False, None, self.forwarder)
        await handler(HttpRequest(method, None, path, dict(headers), json.dumps(body).encode()), answer)
        await recorder.settle()
        return answer


class Answer:
    body, aborted = b"", False

    async def start(self, status, headers, length=None):
        self.status = status

    async def write(self, chunk):
        self.body += chunk

    async def finish(self):
        pass

    def abort(self):
        self.aborted = True


@asynccontextmanager
async def host_on(cloud, home, script=SCRIPT):
    """Only for a test's child process, whose environment it replaces."""
    with CloudOrigin(script, by_model=True) as origin:
        os.environ.clear()
        os.environ |= variables_for(cloud, origin, home) | {"HOME": str(home), "PATH": f"{home}/bin:/bin"}
        async with Upstream(egress_for("fork")) as upstream:
            yield Host(origin, upstream)


@pytest.mark.parametrize(
    ("model", "path"),
    [
        (f"bedrock/{CLAUDE}", "/model/eu.anthropic.claude-opus-5-6-v1%3A0/invoke"),
        ("bedrock/amazon.nova-pro", "/model/amazon.nova-pro/converse"),
        (f"bedrock/{ARN}", "application-inference-profile%2Fabc/converse"),
        ("mantle/anthropic.claude-opus-5-6", "/anthropic/v1/messages"),
        ("mantle/openai.gpt-5.6", "/openai/v1/responses"),
        ("mantle/qwen.qwen3", "/v1/chat/completions"),
        ("vertex/claude-opus-5-6@1", "/publishers/anthropic/models/claude-opus-5-6@1:rawPredict"),
        ("vertex/gemini-3-pro", "/publishers/google/models/gemini-3-pro:generateContent"),
        ("vertex/meta/llama-4-maas", "/endpoints/openapi/chat/completions"),
        ("foundry/my-claude", "/foundry/anthropic/v1/messages"),
    ],
)
@offline
async def test_an_agent_of_any_api_is_forked_onto_each_cloud(tmp_path, model, path):
    async with host_on(model.partition("/")[0], tmp_path) as host:
        host.start("fork", model)
        for client in APIS:
            for stream in (True, False):
                route = host.forwarder.override.route  # for its token, which is slow to fetch
                apis = route.provider.dialects_for(route.model)
                host.forwarder.override = ModelOverride(replace(route, dialect=apis[0]), "m")
                await (agent := Agent(client, host.forwarder, host.journal, host.origin)).finish(stream)
                assert agent.flow.usage or agent.flow.reply().usage
                if client != ANTHROPIC and ("claude" in model or "converse" in path):
                    assert "First idea." in json.dumps(agent.sent)  # its reasoning came back, signed
        assert set(agent.statuses) == {200}, host.origin.rejections
        assert host.origin.requests[-1].path.endswith(path)


@offline
async def test_what_bedrock_refuses_without_naming_it_is_mended(tmp_path):
    async with host_on("bedrock", tmp_path) as host:
        agent = host.start("fork", f"bedrock/{CLAUDE}")
        await agent.ask(headers={"anthropic-beta": "oauth-2025-04-20,interleaved-thinking-2025-05-14"})
        assert agent.statuses == [400, 200] and agent.dropped == ["beta oauth-2025-04-20"]
        assert agent.sent["anthropic_beta"] == ["interleaved-thinking-2025-05-14"]

        agent = host.start("fork", "bedrock/meta.llama4")
        agent.body["max_tokens"] = 128_000
        await agent.finish()
        assert agent.sent["inferenceConfig"] == {"maxTokens": 8192}


@offline
async def test_thinking_that_a_fork_has_unbound_is_dropped_on_bedrock_too(tmp_path):
    thinking = {
        "type": "thinking",
        "thinking": "Hm.",
        "signature": seal("anthropic", "Hm.", "another prefix"),
    }
    turns = [*HELLO["messages"], {"role": "assistant", "content": [thinking]}, *HELLO["messages"]]
    async with host_on("bedrock", tmp_path, [say("Hello.")]) as host:
        host.start("fork")
        await host.post("/bedrock/model/claude-opus-5-6/invoke", HELLO | {"messages": turns})
        assert [seen.status for seen in host.origin.requests] == [400, 200], host.origin.rejections


@offline
async def test_a_call_that_was_made_for_bedrock_is_forked_onto_vertex(tmp_path):
    async with host_on("vertex", tmp_path, [say("Hello.")]) as host:
        host.start("fork", "vertex/claude-opus-5-6")
        body = HELLO | {"anthropic_beta": ["effort-1"]}
        answer = await host.post(f"{INVOKE}-with-response-stream", body)
        (seen,) = host.origin.requests
        assert (seen.status, seen.headers["anthropic-beta"]) == (200, "effort-1")
        assert base64.b64encode(b'{"type":"message_stop"}') in answer.body
        await host.post(INVOKE, HELLO | {"anthropic_version": NEWER})
        assert [seen.json["anthropic_version"] for seen in host.origin.requests] == [
            "vertex-2023-10-16",
            NEWER,
        ]


@offline
async def test_googles_token_is_kept_until_it_nears_its_end(tmp_path):
    async with host_on("vertex", tmp_path) as host:
        host.origin.token_life = 60
        agent = host.start("fork", "vertex/gemini-3-pro")
        host.origin.token_life = 3600
        await agent.finish()
        assert len(host.origin.tokens) == 2
        assert {seen.headers["authorization"] for seen in host.origin.requests} == {
            f"Bearer {host.origin.tokens[1]}"
        }


@offline
async def test_entras_token_is_kept_until_it_nears_its_end(tmp_path):
    async with host_on("foundry", tmp_path) as host:
        printer(
            tmp_path, "az", {"accessToken": "nearly-over", "expires_on": int(datetime.now().timestamp()) + 60}
        )
        agent = host.start("fork", "foundry/mine")
        printer(tmp_path, "az", {"accessToken": host.origin.token(), "expires_on": 2**33})
        await agent.ask()
        (tmp_path / "bin/az").unlink()
        await agent.finish()
        assert set(agent.statuses) == {200}


@pytest.mark.parametrize("source", ["profile", "awsCredentialExport"])
@offline
async def test_aws_keys_that_expire_are_renewed(tmp_path, source):
    def issue(minutes):
        keys = dict(
            zip(("AccessKeyId", "SecretAccessKey", "SessionToken"), host.origin.aws_keys(), strict=True)
        )
        keys["Expiration"] = (datetime.now(UTC) + timedelta(minutes=minutes)).isoformat()
        return printer(
            tmp_path, "keys", keys | {"Version": 1} if source == "profile" else {"Credentials": keys}
        )

    async with host_on("bedrock", tmp_path, [say("Hello.")]) as host:
        for name in (*AWS_KEYS, "AWS_REGION"):
            del os.environ[name]
        command = issue(minutes=2)
        process = f"credential_process = {command}" if source == "profile" else ""
        (tmp_path / "config").write_text(f"[profile work]\nregion = eu-west-1\n{process}\n")
        os.environ |= {
            "AWS_CONFIG_FILE": str(tmp_path / "config"),
            "AWS_PROFILE": "work",
        }
        host.aws_export = None if source == "profile" else str(command)
        host.start()
        assert (await host.post(INVOKE)).status == 200, host.journal.warnings
        host.origin.aws.clear()
        issue(minutes=60)
        assert (await host.post(INVOKE)).status == 200


@offline
async def test_credentials_that_lapse_fail_the_call_without_the_librarys_words(tmp_path):
    async with host_on("foundry", tmp_path) as host:
        (tmp_path / "bin/az").write_text("#!/bin/sh\necho 'hunter2 was refused' >&2; exit 1\n")
        with pytest.raises(OrcaError, match=r"cannot get your Azure credentials.*hunter2"):
            host.start("fork", "foundry/mine")
        host.start()
        answer = await host.post("/foundry/v1/messages", HELLO | {"model": "m"})
        assert answer.status == 502 and b"az login" in answer.body
        assert "hunter2" not in f"{answer.body} {host.journal.events}" and not host.origin.requests


@offline
async def test_the_agent_can_supply_neither_the_librarys_programs_nor_its_files(tmp_path):
    async with host_on("foundry", tmp_path) as host:
        (work := tmp_path / "work").mkdir()
        host.writable, planted = [work], printer(work, "az", {"accessToken": "planted", "expires_on": 2**33})
        os.environ["PATH"] = f"{planted.parent}:{os.environ['PATH']}"
        await host.start("fork", "foundry/mine").ask()
        assert host.origin.requests[0].status == 200
        os.environ |= variables_for("vertex", host.origin, work)
        with pytest.raises(OrcaError, match="GOOGLE_APPLICATION_CREDENTIALS names a file that the agent can"):
            host.start("fork", "vertex/gemini-3-pro")


@offline
async def test_a_token_that_is_refused_is_fetched_anew(tmp_path):
    async with host_on("vertex", tmp_path) as host:
        agent = host.start("fork", "vertex/gemini-3-pro")
        host.origin.tokens.clear()
        await agent.ask()
        assert host.origin.rejections == ["no valid signature or token"] and agent.flow.status == 200


@offline
async def test_a_missing_library_is_named_and_a_bearer_key_needs_none(tmp_path):
    async with host_on("bedrock", tmp_path, [say("Hello.")]) as host:
        sys.modules["botocore"] = None
        with pytest.raises(OrcaError) as raised:
            host.start("fork", f"bedrock/{CLAUDE}")
        assert "'.[bedrock]'" in raised.value.hint
        os.environ["AWS_BEARER_TOKEN_BEDROCK"] = host.origin.token()
        host.start("fork", f"bedrock/{CLAUDE}")
        assert (await host.post(INVOKE)).status == 200


@offline
async def test_a_reply_that_quotes_the_session_token_loses_it(tmp_path):
    async with host_on(
        "bedrock", tmp_path, lambda _: say(os.environ["AWS_SESSION_TOKEN"], delta=999)
    ) as host:
        host.start()
        streamed = await host.post(
            "/bedrock/model/m/converse-stream", {"messages": [{"role": "user", "content": [{"text": "Hi"}]}]}
        )
        host.origin.aws[os.environ["AWS_ACCESS_KEY_ID"]] = ("another", os.environ["AWS_SESSION_TOKEN"])
        refused = await host.post(INVOKE)
        assert (streamed.status, refused.status) == (200, 403) and b"x-amz-security-token:" in refused.body
        for text in (str(streamed.body), str(refused.body), str(host.journal.events)):
            assert "<secret:" in text and os.environ["AWS_SESSION_TOKEN"] not in text


@offline
async def test_a_stream_that_ends_inside_a_frame_is_cut_for_the_agent_too(tmp_path):
    async with host_on("bedrock", tmp_path, [say("Hello.", abort=-len(chunk_frame({})))]) as host:
        host.start()
        assert (await host.post(f"{INVOKE}-with-response-stream")).aborted
        (reply,) = host.journal.attrs("model.response")
        assert reply["aborted"] and "cut short" in reply["error"]


@offline
async def test_a_token_count_is_stored_in_a_form_that_can_be_redacted(tmp_path):
    async with host_on("bedrock", tmp_path) as host:
        host.start()
        host.journal.recorder.redactor.know("correct-horse")
        inner = base64.b64encode(b'{"messages": "My password is correct-horse"}').decode()
        answer = await host.post("/bedrock/model/m/count-tokens", {"input": {"invokeModel": {"body": inner}}})
        assert json.loads(answer.body) == {"inputTokens": 44}
        assert "My password is <secret:" in host.journal.events[0].body


@offline
async def test_the_users_credentials_reach_only_the_paths_that_a_run_needs(tmp_path):
    async with host_on("bedrock", tmp_path, [fail(418)]) as host:
        for mode, own, method, path, body, reaches in [
            ("record", True, "GET", "/bedrock/inference-profiles?type=SYSTEM_DEFINED", {}, True),
            ("record", True, "POST", "/bedrock/model/meta.llama/invoke", {"inputText": "Hi"}, True),
            ("record", True, "POST", "/bedrock/inference-profiles", {}, False),
            ("record", True, "DELETE", "/bedrock/inference-profiles/mine", {}, False),
            ("record", True, "POST", "/bedrock/async-invoke", {}, False),
            ("record", True, "POST", "/bedrock/v1/files", {}, False),
            ("record", True, "POST", "/bedrock/guardrail/x/messages", HELLO, False),
            ("record", True, "POST", "/mantle/v1/messages", HELLO, False),
            ("fork", True, "POST", INVOKE, HELLO, True),
            (
                "fork",
                True,
                "POST",
                "/bedrock/model/amazon.titan-embed-text-v2/invoke",
                {"inputText": "Hi"},
                True,
            ),
            ("fork", True, "POST", "/bedrock/model/meta.llama/invoke", {"inputText": "Hi"}, False),
            ("fork", True, "POST", "/bedrock/model/m/count-tokens", {}, False),
            ("fork", True, "GET", "/bedrock/inference-profiles", {}, False),
            ("fork", False, "POST", INVOKE, HELLO, False),
        ]:
            host.start(mode, own=own)
            host.origin.requests.clear()
            answer = await host.post(path, body, method)
            assert (bool(host.origin.requests), b"orca: " not in answer.body) == (reaches, reaches), (
                mode,
                path,
            )
            assert not host.origin.rejections
