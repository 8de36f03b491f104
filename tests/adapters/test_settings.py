"""What each adapter makes of the user's own settings. No agent runs here."""

import json

import pytest

from orca.base.errors import OrcaError

SECRET = "hunter2-of-the-user"
SHAPED = "sk-ant-api03-" + "Zq8" * 20
FILES = {
    "claude": (
        ".claude/settings.json",
        json.dumps(
            {"model": "picked", "apiKeyHelper": f"echo {SECRET}", "env": {"GH_TOKEN": SECRET, "A": SHAPED}}
        ),
    ),
    "codex": (
        ".codex/config.toml",
        f'model = "picked"\n[shell_environment_policy.set]\nGH_TOKEN = "{SECRET}"\n',
    ),
    "aider": (".aider.conf.yml", f"# mine\nmodel: picked\napi-key:\n- groq={SECRET}\nset-env: A={SECRET}\n"),
    "gemini": (
        ".gemini/settings.json",
        f'// mine\n{{"model": {{"name": "picked"}}, "x": {{"apiKey": "{SECRET}"}}}}',
    ),
    "goose": (
        ".config/goose/config.yaml",
        f"GOOSE_MODEL: picked\nextensions:\n  a:\n    envs: {{A: {SECRET}}}\n",
    ),
    "grok": (".grok/user-settings.json", json.dumps({"defaultModel": "picked", "apiKey": SECRET})),
    "openclaw": (
        ".openclaw/openclaw.json",
        f"{{agents: {{defaults: {{model: 'picked'}}}}, env: {{A: '{SECRET}'}},}}",
    ),
    "opencode": (
        ".config/opencode/opencode.jsonc",
        json.dumps({"model": "picked", "provider": {"p": {"options": {"headers": {"X-Pass": SECRET}}}}}),
    ),
}
each_agent = pytest.mark.parametrize("agent", FILES)


def save(project, path, text, **options):
    (project.home / path).parent.mkdir(parents=True, exist_ok=True)
    (project.home / path).write_text(text, **options)


def given(launch):
    """All that reaches the agent or the trace."""
    return repr((launch.files, launch.env, launch.argv, launch.facts))


@each_agent
def test_the_model_is_kept_even_for_a_stranger_and_no_secret_is(project, launcher, agent):
    save(project, *FILES[agent])
    recorded = launcher(agent)
    assert "picked" in repr(recorded.files)
    assert not any(secret in given(recorded) for secret in (SECRET, SHAPED, project.env["OPENAI_API_KEY"]))

    save(project, FILES[agent][0], FILES[agent][1].replace("picked", "changed"))
    for trusted in (True, False):
        replay = launcher(agent, replaying=recorded.facts, trusted=trusted)
        assert "picked" in repr(replay.files) and "changed" not in given(replay)


@each_agent
def test_a_file_saved_on_windows_is_the_same_and_an_empty_one_is_none(project, launcher, agent):
    path, text = FILES[agent]
    none = given(launcher(agent))
    save(project, path, text)
    clean = given(launcher(agent))
    save(project, path, text, encoding="utf-8-sig", newline="\r\n")
    assert given(launcher(agent)) == clean != none
    save(project, path, "\n")
    assert given(launcher(agent)) == none


@each_agent
@pytest.mark.parametrize(("text", "encoding"), [("{[", "utf-8"), ("1", "utf-8"), ("{}", "utf-16")])
def test_a_broken_file_is_named(project, launcher, agent, text, encoding):
    save(project, FILES[agent][0], text, encoding=encoding)
    with pytest.raises(OrcaError, match=FILES[agent][0]):
        launcher(agent)


@each_agent
def test_damaged_settings_in_a_trace_are_refused(launcher, agent):
    with pytest.raises(OrcaError, match="damaged"):
        launcher(agent, replaying={"settings": "[1]"}, trusted=False)


def test_instruction_files_are_copied_for_the_user_alone(project, launcher):
    for path in ("CLAUDE.md", "agents/a/critic.md", "skills/s/run.sh", ".credentials.json", "history.jsonl"):
        save(project, f"moved/{path}", "{}")
    project.env["CLAUDE_CONFIG_DIR"] = str(project.home / "moved")
    expected = {".claude/CLAUDE.md", ".claude/agents/a/critic.md", ".claude/skills/s/run.sh"}
    assert set(launcher("claude").files) == {".claude.json", *expected}
    assert set(launcher("claude", replaying={}, trusted=False).files) == {".claude.json"}


def test_xdg_config_home_is_followed(project, launcher):
    save(project, "xdg/opencode/AGENTS.md", "Be brief.")
    project.env["XDG_CONFIG_HOME"] = str(project.home / "xdg")
    assert launcher("opencode").files[".config/opencode/AGENTS.md"] == b"Be brief."


def test_hooks_that_an_adapter_cannot_bring_are_listed(project, launcher):
    save(project, ".gemini/settings.json", json.dumps({"hooks": {"Stop": ["chime"]}}))
    launch = launcher("gemini")
    assert "chime" not in given(launch)
    assert list(launch.left_out) == ["the hooks of your ~/.gemini/settings.json"]


@pytest.mark.parametrize(
    ("agent", "family", "text"),
    [
        ("aider", "openai", "openai-api-base: https://gateway.test"),
        ("goose", "openai", "OPENAI_HOST: https://api.openai.com.gateway.test"),
    ],
)
def test_a_run_meant_for_another_server_does_not_go_to_the_vendor(project, launcher, agent, family, text):
    save(project, FILES[agent][0], text)
    with pytest.raises(OrcaError) as refusal:
        launcher(agent)
    assert f"--upstream-{family}" in refusal.value.hint
    project.env[f"{family.upper()}_API_BASE"] = "https://gateway.test"
    assert "gateway.test" not in given(launcher(agent))


def test_the_vendors_own_address_is_no_other_server(project, launcher):
    save(project, FILES["goose"][0], "OPENAI_HOST: https://api.openai.com")
    assert launcher("goose").env["OPENAI_HOST"] == "http://127.0.0.1:9"


@pytest.mark.parametrize("agent", ["aider", "opencode", "openclaw"])
def test_an_agent_that_picks_by_keys_gets_dummies_for_the_users_own_alone(project, launcher, agent):
    del project.env["ANTHROPIC_API_KEY"]
    recorded = launcher(agent)
    del project.env["OPENAI_API_KEY"]
    for launch in (recorded, launcher(agent, replaying=recorded.facts)):
        assert [name for name in launch.env if name.endswith("_KEY")] == ["OPENAI_API_KEY"]


def test_base_url_variables_of_the_users_own(project, launcher):
    project.env |= {"ORCA_BASE_URL_VARS": "A, B=/,C=/v2/,SET,", "SET": "https://own.test/v1/"}
    recorded = launcher("generic", "true")
    for launch in (recorded, launcher("generic", "true", replaying=recorded.facts, trusted=False)):
        paths = [launch.env[name].removeprefix(launch.proxy) for name in ("A", "B", "C", "SET")]
        assert paths == ["/v1", "", "/v2", "/forward/https%3A%2F%2Fown.test%2Fv1"]
    project.env["ORCA_BASE_URL_VARS"] = "A;B"
    with pytest.raises(OrcaError, match="A;B"):
        launcher("generic", "true")


def test_a_secret_variable_in_a_url_stays_on_the_host(project, launcher):
    project.env["GATEWAY_TOKEN"] = "made-up-token"
    providers = {"own": {"options": {"baseURL": "https://gateway.test/{env:GATEWAY_TOKEN}/v1"}}}
    save(project, ".config/opencode/opencode.json", json.dumps({"provider": providers}))
    launch = launcher("opencode")
    assert "made-up-token" not in repr((launch.env, launch.files, launch.facts))
    assert "GATEWAY_TOKEN" in launch.warnings[0]
