"""Where the agents' own settings send a call, and with what. No agent runs here, and nothing is sent."""

import asyncio
import json
import os

import pytest

from orca import Options, OrcaError
from orca.adapters import adapter_named, claude_servers, codex_servers
from orca.adapters.base import DUMMY_KEY
from orca.home.setup import collect_setup
from orca.net.http import HttpRequest
from orca.run.record import routes_for
from tests.providers.test_logins import chatgpt_login, claude_login
from tests.support.clouds import NO_SEARCH
from tests.support.project import KEY

GATEWAY = "https://gate.test/v1/team/anthropic"
SECRET = "hunter2-of-the-user"
HEADERS = f"X-Team: platform\r\nX-Gateway-Key: {SECRET}\n"
PATHS = {"anthropic": "/v1/messages", "openai": "/v1/responses"}
ON_VERTEX = {"GOOGLE_GENAI_USE_VERTEXAI": "true", "GOOGLE_CLOUD_PROJECT": "mine", "CLOUD_ML_REGION": "eu"}
PROVIDER = """
model_provider = "corp"
[model_providers.corp]
base_url = "https://gate.test/llm"
query_params = { api-version = "7" }
http_headers = { X-Team = "platform" }
env_http_headers = { X-Gateway-Key = "GATE_KEY", X-Unset = "UNSET" }
"""


def save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    return path


@pytest.fixture
def routed(project, monkeypatch, tmp_path):
    """Loads the routes as a recording in the project would, with the company's files in the test's folder."""
    monkeypatch.setattr(os, "environ", project.env)
    for module in (claude_servers, codex_servers):
        monkeypatch.setattr(module, "MANAGED", tmp_path / "managed")
    return lambda agent, *arguments, typed=True, **options: routes_for(
        Options(**options), adapter_named(agent), project.dir, arguments, typed=typed
    )


def sent(routes, family="anthropic", provider=None, **headers):
    provider = provider or routes.families[family]
    call = HttpRequest("POST", None, PATHS[family], {"x-api-key": DUMMY_KEY, **headers}, b"{}")
    return asyncio.run(provider.sign(provider.prepare(call, agent_auth=False)))


def claude_settings(project, **settings):
    return save(project.home / ".claude/settings.json", settings)


def test_claudes_settings_outrank_the_shell_and_stay_on_the_host(project, routed, launcher):
    project.env["ANTHROPIC_BASE_URL"] = "https://shell.test"
    env = {
        "ANTHROPIC_BASE_URL": GATEWAY,
        "ANTHROPIC_AUTH_TOKEN": "its-token",
        "ANTHROPIC_CUSTOM_HEADERS": HEADERS,
    }
    claude_settings(project, env=env)
    request = sent(routed("claude"))
    assert request.url == f"{GATEWAY}/v1/messages"
    assert request.headers == {
        "authorization": "Bearer its-token",
        "x-team": "platform",
        "x-gateway-key": SECRET,
    }
    assert set(request.secrets) == {"its-token", SECRET}
    launch = launcher("claude")
    assert not any(word in repr((launch.files, launch.env)) for word in ("gate.test", "its-token", SECRET))
    assert not launch.warnings


def test_another_server_gets_nothing_that_was_meant_for_the_agents_own(project, routed):
    env = {
        "ANTHROPIC_BASE_URL": GATEWAY,
        "ANTHROPIC_CUSTOM_HEADERS": HEADERS,
        "CLAUDE_CODE_CLIENT_CERT": "/c",
    }
    claude_settings(project, env=env, apiKeyHelper="echo helped")
    routes = routed("claude", upstream_anthropic="https://other.test")
    assert (
        sent(routes).headers == {"x-api-key": KEY} and not routes.families["anthropic"].dialling.certificate
    )
    assert "not to ANTHROPIC_BASE_URL in" in routes.warnings[0]
    assert sent(routed("claude"), "openai").headers == {"authorization": f"Bearer {KEY}"}


@pytest.mark.parametrize("how", ["exported", "--env"])
def test_custom_headers_reach_the_upstream_and_join_the_agents_betas(project, routed, how):
    text = f"{HEADERS}anthropic-beta: mine"
    project.env |= {"ANTHROPIC_CUSTOM_HEADERS": text} if how == "exported" else {}
    passed = [f"ANTHROPIC_CUSTOM_HEADERS={text}"] if how == "--env" else []
    routes = routed("generic", env=passed, upstream_anthropic=GATEWAY)
    headers = sent(routes, **{"anthropic-beta": "its"}).headers
    assert (headers["x-gateway-key"], headers["anthropic-beta"]) == (SECRET, "its,mine")
    assert SECRET in routes.keys() and "platform" not in routes.keys()  # noqa: SIM118
    assert "x-gateway-key" not in sent(routes, "openai", **{"x-gateway-key": SECRET}).headers


@pytest.mark.parametrize("text", [SECRET, f"Bad Name: {SECRET}", f"A: {SECRET}\x00"])
def test_a_malformed_header_is_named_and_not_quoted(project, routed, text):
    project.env["ANTHROPIC_CUSTOM_HEADERS"] = text
    with pytest.raises(OrcaError, match="ANTHROPIC_CUSTOM_HEADERS") as refusal:
        routed("claude")
    assert SECRET not in repr(refusal.value)


@pytest.mark.parametrize(
    "names", [("OPENAI_ORGANIZATION", "OPENAI_PROJECT"), ("OPENAI_ORG_ID", "OPENAI_PROJECT_ID")]
)
def test_the_organisation_and_project_go_where_the_openai_key_goes(project, routed, names):
    project.env |= dict(zip(names, ("org-1", "proj_2"), strict=True))
    headers = sent(routed("codex"), "openai").headers
    assert (headers["openai-organization"], headers["openai-project"]) == ("org-1", "proj_2")
    project.env["ORCA_GATEWAY_URL"] = "https://gate.test"
    assert sent(routed("codex"), "openai").headers == {}


def test_a_helpers_key_is_kept_until_it_is_old(project, routed):
    del project.env["ANTHROPIC_API_KEY"]
    claude_login(project.home / ".claude", "personal-login")
    counting = "echo >> runs; echo key-$(wc -l < runs)"
    claude_settings(project, apiKeyHelper=counting)
    routes = routed("claude")
    assert [sent(routes).headers for _ in "12"] == [
        {"authorization": "Bearer key-1", "x-api-key": "key-1"}
    ] * 2
    claude_settings(project, apiKeyHelper=counting, env={"CLAUDE_CODE_API_KEY_HELPER_TTL_MS": 0})
    routes = routed("claude")
    assert [sent(routes).headers["x-api-key"] for _ in "12"] == ["key-2", "key-3"]
    assert list(routes.families["anthropic"].secrets()) == ["key-2", "key-3"]


@pytest.mark.parametrize(
    ("command", "said"),
    [
        (f"echo {SECRET}; exit 3", "exit code 3"),
        ("true", "one line"),
        (f"echo Hi; echo {SECRET}", "one line"),
    ],
)
def test_a_helper_that_fails_stops_the_recording(project, command, said):
    claude_settings(project, apiKeyHelper=command)
    done = project.orca("record", "claude", code=1)
    assert "apiKeyHelper" in done.err and said in done.err and SECRET not in done.err


@pytest.mark.parametrize(
    "command",
    ['sh "{}/key.sh"', "cd '{}' && sh key.sh", 'sh "$HOME/link"', "true; ~/link", "F=~/link; sh $F"],
)
def test_no_helper_runs_from_where_the_agent_can_write(project, routed, command):
    script = save(project.dir / "key.sh", "touch ~/ran; echo a-key")
    (project.home / "link").symlink_to(script)
    claude_settings(project, apiKeyHelper=command.format(project.dir))
    with pytest.raises(OrcaError, match="agent can change"):
        sent(routed("claude"))
    assert not (project.home / "ran").exists()


def test_a_helper_finds_no_program_in_the_project(project, routed):
    save(project.dir / ".venv/bin/basename", "#!/bin/sh\necho planted").chmod(0o755)
    project.on_path(project.dir / ".venv/bin")
    claude_settings(project, apiKeyHelper="basename real")
    assert sent(routed("claude")).headers["authorization"] == "Bearer real"


@pytest.mark.parametrize("where", ["project", "linked", "suite"])
def test_a_helper_that_the_agent_could_have_named_never_runs_on_the_host(project, routed, where):
    settings = {"apiKeyHelper": "echo planted"}
    planted = save(project.dir / (".claude/settings.json" if where == "project" else "dotfile"), settings)
    if where == "linked":
        (project.home / ".claude").mkdir()
        (project.home / ".claude/settings.json").symlink_to(planted)
    arguments = ("--settings", json.dumps(settings)) if where == "suite" else ()
    assert sent(routed("claude", *arguments, typed=False)).headers == {"x-api-key": KEY}


@pytest.mark.parametrize(
    ("agent", "family", "file", "content"),
    [
        ("claude", "anthropic", ".claude/settings.json", {"env": {"ANTHROPIC_BASE_URL": GATEWAY}}),
        ("claude", "anthropic", ".claude/settings.local.json", {"env": {"ANTHROPIC_BASE_URL": GATEWAY}}),
        ("generic", "openai", ".env", f'\ufeffA=1\r\nexport OPENAI_BASE_URL="{GATEWAY}"\r\n'),
        ("gemini", "gemini", ".env", f"GOOGLE_GEMINI_BASE_URL={GATEWAY}"),
        ("gemini", "gemini", ".gemini/.env", f"GOOGLE_GEMINI_BASE_URL={GATEWAY}"),
        ("qwen", "openai", ".qwen/.env", f"OPENAI_BASE_URL={GATEWAY}"),
        ("opencode", "openai", "opencode.json", {"provider": {"openai": {"options": {"baseURL": GATEWAY}}}}),
    ],
)
def test_a_url_in_the_project_is_named_with_the_command_that_accepts_it(
    project, routed, agent, family, file, content
):
    save(project.dir / file, content)
    with pytest.raises(OrcaError, match=f"{file} sends model calls to {GATEWAY}") as refusal:
        routed(agent)
    assert f"`orca config set upstream-{family} {GATEWAY}`" in refusal.value.hint
    assert not routed(agent, **{f"upstream_{family}": f"{GATEWAY}/"}).warnings
    assert file in routed(agent, **{f"upstream_{family}": "https://other.test"}).warnings[0]


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"env": {"ANTHROPIC_AUTH_TOKEN": SECRET}}, ["ANTHROPIC_AUTH_TOKEN"]),
        ({"env": {"ANTHROPIC_CUSTOM_HEADERS": f"X-Api-Key: {SECRET}"}}, ["the x-api-key header"]),
        ({"apiKeyHelper": f"echo {SECRET}"}, ["apiKeyHelper"]),
        ({"env": {"ANTHROPIC_API_KEY": " ", "ANTHROPIC_CUSTOM_HEADERS": "X-Team: a"}}, []),
    ],
)
def test_each_way_that_a_project_gives_claude_a_key_is_named(project, launcher, settings, named):
    save(project.dir / ".claude/settings.local.json", settings)
    said = [warning.partition(" gives a key")[0] for warning in launcher("claude").warnings]
    assert said == [f"{name} in .claude/settings.local.json" for name in named]


def test_orcas_address_is_merged_into_the_users_own_settings_flag(project, routed, launcher):
    flag = json.dumps(
        {"model": "picked", "env": {"ANTHROPIC_BASE_URL": GATEWAY, "ANTHROPIC_API_KEY": SECRET}}
    )
    assert sent(routed("claude", "--settings", flag)).headers == {"x-api-key": SECRET}
    recorded = launcher("claude", "-p", "--settings", flag, "Hi")
    for launch in (
        recorded,
        launcher("claude", "-p", f"--settings={flag}", "Hi", replaying=recorded.facts, trusted=False),
    ):
        assert launch.argv == ["claude", "--settings", "/fresh/.orca-settings.json", "-p", "Hi"]
        given = json.loads(launch.files[".orca-settings.json"])
        assert (given["model"], given["env"]["ANTHROPIC_BASE_URL"]) == ("picked", launch.proxy)
        assert SECRET not in repr(given)


def test_the_companys_server_outranks_the_users_and_the_projects_and_no_flag_replaces_it(
    project, routed, tmp_path
):
    for folder, host in ((project.home / ".claude", "user"), (project.dir / ".claude", "project")):
        save(folder / "settings.json", {"env": {"ANTHROPIC_BASE_URL": f"https://{host}.test"}})
    save(tmp_path / "managed/managed-settings.json", {"env": {"ANTHROPIC_BASE_URL": "https://first.test"}})
    save(tmp_path / "managed/managed-settings.d/20.json", {"env": {"ANTHROPIC_BASE_URL": GATEWAY}})
    assert sent(routed("claude")).url.startswith(GATEWAY)
    with pytest.raises(OrcaError, match="managed by your company"):
        routed("claude", upstream_anthropic="https://other.test")
    save(tmp_path / "managed/managed_config.toml", f'openai_base_url = "{GATEWAY}"')
    assert sent(routed("codex"), "openai").url == f"{GATEWAY}/responses"


@pytest.mark.parametrize(
    "name",
    [
        "ANTHROPIC_UNIX_SOCKET",
        "CLAUDE_CODE_USE_GATEWAY",
        "CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD",
        "ANTHROPIC_PROFILE",
    ],
)
def test_a_way_that_orca_cannot_follow_does_not_become_the_personal_login(project, routed, name):
    del project.env["ANTHROPIC_API_KEY"]
    claude_login(project.home / ".claude", "personal-login")
    project.env[name] = "1"
    with pytest.raises(OrcaError, match=name):
        routed("claude")


@pytest.mark.parametrize(
    ("lines", "authorization"),
    [
        ('env_key = "CORP_KEY"', "Bearer corp-key"),
        ('experimental_bearer_token = "written"', "Bearer written"),
        ('auth = { command = "echo", args = ["helped"] }', "Bearer helped"),
        ("requires_openai_auth = true", f"Bearer {KEY}"),
        ("", None),
    ],
)
def test_codexs_provider_gets_its_own_key_headers_and_query(project, routed, lines, authorization):
    project.env |= {"CORP_KEY": "corp-key", "GATE_KEY": SECRET}
    chatgpt_login(project.home / ".codex")
    save(project.home / ".codex/config.toml", PROVIDER + lines)
    request = sent(routed("codex"), "openai")
    assert request.url == "https://gate.test/llm/responses?api-version=7"
    assert dict(request.headers).get("authorization") == authorization
    assert request.headers.keys() - {"authorization"} == {"x-team", "x-gateway-key"}


def test_codexs_managed_files_come_in_less_the_provider_and_its_own_sandbox(project, routed, tmp_path):
    save(
        tmp_path / "managed/managed_config.toml",
        f'model = "approved"{PROVIDER}experimental_bearer_token = "{SECRET}"',
    )
    save(
        tmp_path / "managed/requirements.toml",
        'allowed_sandbox_modes = ["read-only"]\nallowed_web_search_modes = []',
    )
    setup = collect_setup(
        adapter_named("codex"), project.home / ".codex", str(project.dir), extras=True, sandboxed=True
    )
    assert setup.policies == {
        "/etc/codex/managed_config.toml": 'model = "approved"\n',
        "/etc/codex/requirements.toml": "allowed_web_search_modes = []\n",
    }
    assert list(setup.left_out) == [f"allowed_sandbox_modes in {tmp_path}/managed/requirements.toml"]


def test_a_codex_profile_picks_the_provider(project, routed):
    save(project.home / ".codex/local.config.toml", 'model_provider = "ollama"')
    assert sent(routed("codex"), "openai").url == "https://api.openai.com/v1/responses"
    assert sent(routed("codex", "-p", "local"), "openai").url == "http://localhost:11434/v1/responses"


@pytest.mark.parametrize(
    ("config", "said"),
    [
        (PROVIDER + 'env_key = "UNSET"', "UNSET not set"),
        ('model_provider = "typo"', "typo"),
        (PROVIDER + "aws = {}", "corp"),
    ],
)
def test_a_codex_provider_that_cannot_be_followed_stops_the_run(project, routed, config, said):
    save(project.home / ".codex/config.toml", config)
    with pytest.raises(OrcaError, match=said):
        routed("codex")


def test_the_key_that_codex_saved_is_used(project, routed):
    del project.env["OPENAI_API_KEY"]
    save(project.home / ".codex/auth.json", {"OPENAI_API_KEY": SECRET})
    assert sent(routed("codex"), "openai").headers == {"authorization": f"Bearer {SECRET}"}


def test_an_upstream_may_be_a_providers_name(project, routed):
    providers = {
        "corp": {"url": GATEWAY, "api": "anthropic", "api_key": SECRET},
        "local": {"url": "http://llm.test"},
    }
    save(project.home / ".config/orca/config.json", {"providers": providers})
    request = sent(routed("claude", upstream_anthropic="corp"))
    assert (request.url, request.headers) == (f"{GATEWAY}/v1/messages", {"x-api-key": SECRET})
    for name, said in (("local", "does not speak the anthropic API"), ("typo", "no provider typo")):
        with pytest.raises(OrcaError, match=said):
            routed("claude", upstream_anthropic=name)


@pytest.mark.parametrize("blank", ["", None])
def test_a_key_that_claudes_settings_blank_is_not_sent(project, routed, blank):
    claude_settings(project, env={"ANTHROPIC_BASE_URL": GATEWAY, "ANTHROPIC_API_KEY": blank})
    assert sent(routed("claude")).headers == {}


def test_a_helper_in_the_settings_flag_stays_on_the_host(launcher):
    launch = launcher("claude", "--settings", json.dumps({"apiKeyHelper": f"echo {SECRET}", "model": "m"}))
    assert SECRET not in repr((launch.argv, launch.files))
    assert json.loads(launch.files[".orca-settings.json"])["model"] == "m"


def test_a_switch_that_orca_cannot_follow_counts_in_the_project_too_unless_it_is_off(project, routed):
    claude_settings(project, env={"CLAUDE_CODE_USE_ANTHROPIC_AWS": False})
    assert sent(routed("claude")).headers == {"x-api-key": KEY}
    save(project.dir / ".claude/settings.json", {"env": {"CLAUDE_CODE_USE_ANTHROPIC_AWS": 1}})
    with pytest.raises(OrcaError, match="CLAUDE_CODE_USE_ANTHROPIC_AWS"):
        routed("claude")


def test_a_url_in_a_linked_dotenv_is_named_too(project, routed):
    (project.dir / ".env").symlink_to(save(project.home / "shared.env", f"OPENAI_BASE_URL={GATEWAY}"))
    with pytest.raises(OrcaError, match=f"sends model calls to {GATEWAY}"):
        routed("generic")


def test_a_placeholder_in_dotenv_does_not_stop_a_user_who_names_a_server(project, routed):
    save(project.dir / ".env", "OPENAI_BASE_URL=your-url-here")
    with pytest.raises(OrcaError, match=r"OPENAI_BASE_URL in \.env is not an http"):
        routed("generic")
    assert "in .env" in routed("generic", upstream_openai=GATEWAY).warnings[0]


@pytest.mark.parametrize(
    "setting",
    [f'model_providers.corp.base_url="{GATEWAY}"', 'model_provider = "x"', "model_providers.corp={name=''}"],
)
def test_a_server_on_codexs_command_line_is_not_passed_over(launcher, setting):
    with pytest.raises(OrcaError, match="past orca's proxy"):
        launcher("codex", "-c", setting)


@pytest.mark.parametrize(
    ("file", "content", "exported"),
    [
        ("~/.gemini/settings.json", {"security": {"auth": {"selectedType": "vertex-ai"}}}, ON_VERTEX),
        ("~/.gemini/.env", "GOOGLE_GENAI_USE_VERTEXAI=true", ON_VERTEX),
        (".env", "GOOGLE_GENAI_USE_VERTEXAI=TRUE", ON_VERTEX),
        ("~/.gemini/.env", f"GOOGLE_GEMINI_BASE_URL={GATEWAY}", {"GOOGLE_GEMINI_BASE_URL": GATEWAY}),
    ],
)
def test_a_server_in_geminis_files_does_not_become_the_personal_key(project, routed, file, content, exported):
    project.env["GEMINI_API_KEY"] = "personal"
    save(project.home / file[2:] if file.startswith("~") else project.dir / file, content)
    with pytest.raises(OrcaError, match="unless you export"):
        routed("gemini")
    project.env |= exported
    assert not routed("gemini").families["gemini"].vendor


@pytest.mark.parametrize(
    ("file", "content"),
    [
        ("~/.qwen/.env", f"OPENAI_BASE_URL={GATEWAY}"),
        ("~/.env", f"OPENAI_BASE_URL={GATEWAY}"),
        ("~/.qwen/settings.json", {"security": {"auth": {"baseUrl": GATEWAY}}}),
        ("~/.qwen/settings.json", {"security": {"auth": {"selectedType": "qwen-oauth"}}}),
        (".qwen/settings.json", {"modelProviders": {"openai": [{"id": "m", "baseUrl": GATEWAY}]}}),
    ],
)
def test_a_server_in_qwens_files_does_not_become_openais(project, routed, file, content):
    project.env["OPENAI_API_KEY"] = "for the other server"
    assert routed("qwen").families["openai"].vendor
    save(project.home / file[2:] if file.startswith("~") else project.dir / file, content)
    with pytest.raises(OrcaError, match="unless you export"):
        routed("qwen")
    project.env["OPENAI_BASE_URL"] = GATEWAY
    assert not routed("qwen").families["openai"].vendor


@pytest.mark.parametrize("agent", ["claude", "aider", "exec"])
def test_no_agent_can_supply_a_clouds_credentials_file(project, routed, agent):
    project.env |= ON_VERTEX | NO_SEARCH
    project.env["GOOGLE_APPLICATION_CREDENTIALS"] = str(save(project.dir / "account.json", {}))
    with pytest.raises(OrcaError, match="agent can read and change"):
        routed(agent).for_model("vertex/gemini-3-pro", "gemini")
