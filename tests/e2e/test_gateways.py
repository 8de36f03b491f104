"""Real agents and SDKs behind the gateways, keys and company rules that their own settings name."""

import json
import ssl
import sys

import pytest
from cryptography.hazmat.primitives import serialization as pem

from orca.trace.events import ModelResponse, ToolCallEvent
from tests.adapters.test_servers import HEADERS, SECRET, save
from tests.capture.input.test_terminal import everything_in
from tests.support import agents
from tests.support.origin import ScriptedOrigin, call, say
from tests.support.project import KEY
from tests.support.runs import CLAUDE_FLAGS
from tests.support.tls import PrivateCA, WebOrigin

pytestmark = [pytest.mark.docker, pytest.mark.heavy]

AGENT = __file__.replace("e2e/test_gateways", "support/agent")
MANAGED_IN = """
import pathlib, sys, orca.cli, orca.adapters.claude_servers as claude
claude.MANAGED = pathlib.Path(sys.argv.pop(1))
orca.cli.main()
"""
STORING = """
import json, os, urllib.error, urllib.request
def ask(method, path, body=None):
    headers = {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
    data = body and json.dumps(body).encode()
    request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + path, data, headers, method=method)
    try:
        return json.load(urllib.request.urlopen(request))
    except urllib.error.HTTPError as error:
        return error.code
file = ask("POST", "/files", {"purpose": "user_data"})["id"]
response = ask("POST", "/responses", {"model": "gpt-5", "input": "Read " + file, "background": True})
while response["status"] != "completed":
    response = ask("GET", "/responses/" + response["id"])
refused = ask("GET", "/files"), ask("GET", "/organization/users")
print(response["output"][0]["name"], ask("DELETE", "/files/" + file), *refused)
"""


@pytest.fixture
def claude(project):
    project.on_path(agents.claude_bin())
    return lambda *flags, **options: project.orca(
        "record", "claude", *flags, "--", "-p", "Look", *CLAUDE_FLAGS, **options
    )


def client_certificate(ca, folder):
    """Its file, and that of its key, which has the passphrase `open sesame`."""
    ca.server_context("client.test")
    both = (folder / "origin-client.test.pem").read_bytes()
    key = pem.load_pem_private_key(both, None)
    sealed = key.private_bytes(
        pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.BestAvailableEncryption(b"open sesame")
    )
    certificate = both.decode().partition("-----BEGIN PRIVATE")[0]
    return str(save(folder / "client.pem", certificate)), str(save(folder / "client.key", sealed.decode()))


def test_claude_code_reaches_a_gateway_with_a_helper_headers_and_a_certificate(project, claude, tmp_path):
    del project.env["ANTHROPIC_API_KEY"]
    tls = (ca := PrivateCA(tmp_path)).server_context("127.0.0.1")
    tls.load_verify_locations(ca.path)
    tls.verify_mode = ssl.CERT_REQUIRED
    certificate, key = client_certificate(ca, tmp_path)

    def rotate(_):
        origin.key = "helped-key-2"
        return call("Bash", {"command": "printenv ANTHROPIC_API_KEY; cat ~/.claude/settings.json"})

    with ScriptedOrigin([rotate, say("Done.")], key="helped-key-1", ssl=tls) as origin:
        env = {
            "ANTHROPIC_BASE_URL": origin.url,
            "ANTHROPIC_CUSTOM_HEADERS": HEADERS,
            "NODE_EXTRA_CA_CERTS": str(ca.path),
        }
        env |= {"CLAUDE_CODE_CLIENT_CERT": certificate, "CLAUDE_CODE_CLIENT_KEY": key}
        helper = "echo >> runs; echo helped-key-$(wc -l < runs)"
        settings = save(project.home / ".claude/settings.json", {"env": env, "apiKeyHelper": helper})
        assert "cannot load the client certificate" in claude(code=1).err
        (project.home / "runs").unlink()
        save(
            settings,
            {"env": env | {"CLAUDE_CODE_CLIENT_KEY_PASSPHRASE": "open sesame"}, "apiKeyHelper": helper},
        )
        assert "Done." in claude().out
    assert [(seen.status, seen.headers["x-gateway-key"]) for seen in origin.requests] == [
        (200, SECRET),
        (401, SECRET),
        (200, SECRET),
    ]
    seen_inside = origin.requests[-1].body.decode() + everything_in(project.trace())
    assert not any(secret in seen_inside for secret in (SECRET, "helped-key", "open sesame"))
    assert project.replayed()["reused"] == 2 and (project.home / "runs").read_text() == "\n\n"


def test_a_gateway_in_the_projects_settings_is_captured_once_it_is_accepted(project, claude):
    project.env["ANTHROPIC_CUSTOM_HEADERS"] = HEADERS
    with ScriptedOrigin(
        [call("Bash", {"command": "printenv ANTHROPIC_CUSTOM_HEADERS"}), say("Done.")]
    ) as origin:
        settings = save(
            project.dir / ".claude/settings.local.json", {"env": {"ANTHROPIC_BASE_URL": origin.url}}
        )
        before = settings.read_bytes()
        command = claude(code=1).err.partition("run `orca ")[2].partition("`")[0]
        assert not origin.requests
        project.orca(*command.split())
        assert "Done." in claude("--env", "ANTHROPIC_CUSTOM_HEADERS").out
    assert [seen.headers.getall("x-gateway-key") for seen in origin.requests] == [[SECRET]] * 2
    assert settings.read_bytes() == before and SECRET not in everything_in(project.trace())
    assert project.replayed()["reused"] == 2


def test_a_key_in_the_projects_settings_is_warned_of(project, claude):
    save(project.dir / ".claude/settings.json", {"env": {"ANTHROPIC_API_KEY": SECRET}})
    with ScriptedOrigin([say("Done.")], key=SECRET) as origin:
        project.use(origin)
        done = claude("--json")
    assert [seen.status for seen in origin.requests] == [200] and "adapter.warning" in done.json["warnings"]
    assert "ANTHROPIC_API_KEY in .claude/settings.json gives a key" in done.err
    assert SECRET not in done.err + everything_in(project.trace())


def test_resume_runs_a_fork_again_when_the_agents_settings_name_another_server(project, claude):
    command = ("compare", "--models", "claude-haiku-4-5", "--resume")
    with ScriptedOrigin(say("Done.")) as first, ScriptedOrigin(say("Done.")) as second:
        settings = save(project.home / ".claude/settings.json", {"env": {"ANTHROPIC_BASE_URL": first.url}})
        claude()
        project.orca(*command)
        assert "1 of 1 forks are done" in project.orca(*command).err
        save(settings, {"env": {"ANTHROPIC_BASE_URL": second.url}})
        assert "other options or providers" in project.orca(*command).err
    assert (len(first.requests), len(second.requests)) == (2, 1)


def test_the_companys_rules_hold_inside_and_in_a_replay(project, claude, tmp_path):
    script = [
        call("Bash", {"command": "touch forbidden"}),
        call("Bash", {"command": "cd /etc/claude-code; cat managed-settings.json; rm CLAUDE.md"}),
        say("Done."),
    ]
    project.program = (sys.executable, "-c", MANAGED_IN, tmp_path / "managed")
    with ScriptedOrigin(script, key=SECRET) as origin:
        rules = {"permissions": {"deny": ["Bash(touch:*)"]}, "forceLoginMethod": "console"}
        env = {"ANTHROPIC_BASE_URL": origin.url, "ANTHROPIC_AUTH_TOKEN": SECRET}
        managed = save(tmp_path / "managed/managed-settings.json", rules | {"env": env})
        save(tmp_path / "managed/CLAUDE.md", "The company's own instructions.")
        assert "forceLoginMethod in" in claude().err
    last = origin.requests[-1].body.decode()
    assert "own instructions" in last and "Read-only file system" in last and SECRET not in last
    assert not (project.dir / "forbidden").exists()
    managed.unlink()
    assert project.replayed()["reused"] == 3


@pytest.mark.slow
def test_codex_searches_the_web_in_a_recording_and_in_a_fork_only_if_allowed(project):
    project.on_path(agents.codex_bin())
    search = call("exec", 'text(await tools.web__run({search_query: [{q: "orcas"}]}))')
    with ScriptedOrigin([search, say("Done.")], key=KEY) as origin:
        project.use(origin)
        project.orca("record", "codex", "--", "--search", "exec", "--skip-git-repo-check", "Look")
        assert [seen.path for seen in origin.requests] == [
            "/v1/responses",
            "/v1/alpha/search",
            "/v1/responses",
        ]
        assert "Found: orcas" in origin.requests[-1].body.decode()
        run = project.trace().run_id
        origin.script = [call("exec", search.calls[0][1].replace("orcas", "seals")), say("Done.")]
        for flags, result in (((), "--allow-hosted-tools"), (("--allow-hosted-tools",), "Found: seals")):
            project.orca("replay", run, "--model", "gpt-5.6", *flags)
            assert result in origin.requests[-1].body.decode()
    assert project.replayed(run)["reused"] == 2


def test_a_recording_goes_to_a_named_providers_model_in_another_api(project):
    with ScriptedOrigin([call("shell", {"command": "echo hi > out"}), say("Done.")], key=SECRET) as origin:
        project.orca("setup", "local", "--url", origin.url, "--key", SECRET, "--no-probe")
        project.orca("record", "--upstream-anthropic", "local/qwen3", "--", "python3", AGENT, "Greet")
    assert [(seen.path, seen.json["model"]) for seen in origin.requests] == [
        ("/v1/chat/completions", "qwen3")
    ] * 2
    assert {event.model for event in project.trace().of(ModelResponse)} == {"local/qwen3"}
    assert project.replayed()["reused"] == 2


def test_files_and_a_polled_response_are_recorded_and_nothing_lists_the_account(project):
    tool = {"type": "function_call", "call_id": "call_1", "name": "lookup", "arguments": "{}"}
    done = {"status": "completed", "output": [tool], "usage": {"input_tokens": 70, "output_tokens": 7}}
    states = iter([{"status": "queued"}, {"status": "in_progress"}, done])

    def answer(seen):
        if "/responses" not in seen.target:
            return 200, {}, b'{"id": "file-1"}'
        return (
            200,
            {},
            json.dumps({"id": "resp_1", "object": "response", "output": []} | next(states)).encode(),
        )

    with WebOrigin(answer) as origin:
        project.use(origin)
        out = project.orca("record", "--", "python3", "-c", STORING).out
    assert "lookup {'id': 'file-1'} 403 403" in out
    assert [seen.headers["authorization"] for seen in origin.requests] == [f"Bearer {KEY}"] * 5
    trace = project.trace()
    assert [(event.input_tokens, event.output_tokens) for event in trace.of(ModelResponse)] == [(70, 7)]
    assert [event.name for event in trace.of(ToolCallEvent)] == ["lookup"]
    assert project.replayed()["reused"] == 1
