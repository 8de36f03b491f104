"""Subscription logins, with made-up tokens and the test's own origin."""

import base64
import json
import sys
import time

import pytest

from orca.adapters import adapter_named
from orca.base.errors import OrcaError
from orca.providers.logins import require_access, sign_in, subscription_of
from orca.providers.provider import OutgoingRequest
from orca.providers.routes import Routes
from tests.capture.input.test_terminal import everything_in
from tests.support import agents
from tests.support.origin import ScriptedOrigin, call, say
from tests.support.runs import CLAUDE_FLAGS

CLAUDE, CODEX = adapter_named("claude"), adapter_named("codex")
REFRESH = "made-up-refresh"


def claude_login(folder, token, hours=1):
    login = {"accessToken": token, "refreshToken": REFRESH, "expiresAt": (time.time() + hours * 3600) * 1000}
    folder.mkdir(exist_ok=True)
    (folder / ".credentials.json").write_text(
        json.dumps({"claudeAiOauth": login | {"subscriptionType": "max"}})
    )
    return folder / ".credentials.json"


def chatgpt_login(folder):
    claims = base64.urlsafe_b64encode(json.dumps({"exp": int(time.time()) + 3600}).encode()).decode()
    token = f"e30.{claims.rstrip('=')}.made-up"
    tokens = {"access_token": token, "refresh_token": REFRESH, "account_id": "account-7"}
    folder.mkdir(exist_ok=True)
    (folder / "auth.json").write_text(json.dumps({"OPENAI_API_KEY": None, "tokens": tokens}))
    return token


def signed_in(adapter, folder, **env):
    routes = Routes({}, None, env)
    sign_in(routes, adapter, folder)
    return routes


@pytest.fixture
def keyless(project):
    del project.env["ANTHROPIC_API_KEY"], project.env["OPENAI_API_KEY"]
    return project


@pytest.mark.docker
@pytest.mark.agents
def test_claude_code_runs_on_a_login_that_the_host_renews(keyless):
    keyless.on_path(agents.claude_bin())
    folder = keyless.home / ".claude"
    claude_login(folder, "made-up-first")

    def renew(_):
        claude_login(folder, "made-up-second")
        return call("Bash", {"command": "cat ~/.claude/.credentials.json; printenv | grep -c made-up"})

    with ScriptedOrigin([renew, say("Done.")]) as origin:
        keyless.use(origin)
        only = ("--allow-host", f"127.0.0.1:{origin.port}")
        done = keyless.orca("record", "claude", *only, "--", "-p", "look", *CLAUDE_FLAGS)
        first, second = origin.requests
        assert f"using your claude login for calls to {origin.url}" in done.err and "refused" not in done.err
        assert [seen.headers["authorization"] for seen in (first, second)] == [
            "Bearer made-up-first",
            "Bearer made-up-second",
        ]
        assert "x-api-key" not in first.headers and first.headers["anthropic-beta"].count("oauth-") == 1
        result = json.dumps(second.json["messages"][1:])
        assert "orca-recorded" in result and "made-up-" not in result
        assert "made-up-" not in everything_in(run := keyless.trace())

        login = claude_login(folder, "made-up-third")
        before, origin.script = login.read_bytes(), say("Forked.")
        keyless.orca("replay", "--model", "claude-other")
        assert origin.requests[-1].headers["authorization"] == "Bearer made-up-third"
        assert login.read_bytes() == before
    login.unlink()
    assert keyless.replayed(run.run_id)["reused"] == 2


@pytest.mark.docker
@pytest.mark.agents
def test_codex_runs_on_a_chatgpt_login(keyless):
    keyless.on_path(agents.codex_bin())
    token = chatgpt_login(keyless.home / ".codex")
    look = call(
        "exec", 'text(await tools.exec_command({cmd: "cat ~/.codex/auth.json; printenv OPENAI_API_KEY"}))'
    )
    with ScriptedOrigin([look, say("Done.")], key=token) as origin:
        keyless.use(origin)
        keyless.orca("record", "codex", "--tls-intercept", "--", "exec", "--skip-git-repo-check", "look")
    assert [seen.headers["chatgpt-account-id"] for seen in origin.requests] == ["account-7"] * 2
    assert "auth.json: No such file" in origin.requests[-1].body.decode()
    assert token not in everything_in(keyless.trace())
    assert keyless.replayed()["reused"] == 2


def test_a_chatgpt_login_goes_to_chatgpt(tmp_path):
    chatgpt_login(tmp_path)
    routes = signed_in(CODEX, tmp_path)
    for provider in (
        routes.for_call("openai", None, "", named=True),
        routes.for_model("gpt-5.5", "openai").provider,
    ):
        assert provider.url_for("/v1/responses") == "https://chatgpt.com/backend-api/codex/responses"
    assert not routes.redirected()


@pytest.mark.parametrize("env", [{"ANTHROPIC_API_KEY": "a-key"}, {"ORCA_GATEWAY_URL": "http://gateway.test"}])
def test_a_key_comes_first_and_a_gateway_gets_no_login(tmp_path, env):
    claude_login(tmp_path, "made-up")
    assert subscription_of(signed_in(CLAUDE, tmp_path), CLAUDE)
    assert not subscription_of(signed_in(CLAUDE, tmp_path, **env), CLAUDE)


def test_a_missing_expired_or_damaged_login_says_what_to_do(keyless, tmp_path):
    assert "run `claude` on the host and log in" in keyless.orca("record", "claude", code=1).err
    login = claude_login(tmp_path, "made-up", hours=-1)
    with pytest.raises(OrcaError, match="login has expired"):
        require_access(signed_in(CLAUDE, tmp_path), CLAUDE)
    for damaged in ("{", "[]", '{"claudeAiOauth": {"accessToken": "a\\nb"}}'):
        login.write_text(damaged)
        with pytest.raises(OrcaError, match="cannot read the login"):
            signed_in(CLAUDE, tmp_path)


async def test_a_login_that_runs_out_warns_and_a_half_written_one_is_passed_over(tmp_path):
    claude_login(tmp_path, "first")
    subscription, warnings = subscription_of(signed_in(CLAUDE, tmp_path), CLAUDE), []
    subscription.warn, request = warnings.append, OutgoingRequest("POST", "https://any.test", {}, b"")
    (tmp_path / ".credentials.json").write_text("")
    assert (await subscription.sign(request))["authorization"] == "Bearer first" and not warnings
    claude_login(tmp_path, "old", hours=-1)
    await subscription.sign(request)
    assert "has expired" in warnings[0]


def test_on_a_mac_the_keychain_is_asked(tmp_path, monkeypatch):
    """`security` is a stand-in here: this shows what orca asks of it, and nothing about macOS."""
    item = claude_login(tmp_path / "keychain", "from-keychain")
    wanted = "find-generic-password -s Claude Code-credentials -w"
    (tmp_path / "security").write_text(f'#!/bin/sh\n[ "$*" = "{wanted}" ] && /bin/cat "{item}"\n')
    (tmp_path / "security").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(sys, "platform", "darwin")
    assert list(signed_in(CLAUDE, tmp_path).keys()) == ["from-keychain"]
