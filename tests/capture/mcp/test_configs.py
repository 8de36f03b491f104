"""Where servers are found, and what each config may ask for."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest

from orca import Options, OrcaError
from orca.adapters import Launch, adapter_named
from orca.capture.mcp.clients import client_of
from orca.run.agent import find_mcp_servers
from orca.run.plan import Plan
from orca.trace.store import Store

STRANGERS = SimpleNamespace(granted=None, project=None)


def servers(**entries):
    return json.dumps({"mcpServers": entries})


def runs(program, **more):
    return {"command": program, **more}


@pytest.fixture
def find(project, monkeypatch):
    monkeypatch.setenv("HOME", str(project.home))
    monkeypatch.setenv("HOST_TOKEN", "only-on-the-host")

    def find(agent, *arguments, parent=None, **options):
        adapter, workdir = adapter_named(agent), str(project.dir)
        plan = Plan(
            store=Store(project.dir),
            adapter=adapter,
            argv=(),
            workdir=workdir,
            options=Options(**options),
            parent=parent,
        )
        home = project.home if plan.permissions.user_settings else None
        launch = Launch(
            [agent, *arguments], {"GIVEN": "by-flag"}, "", "/fresh", workdir, home, {}, True, {}, False
        )
        launch.settings_folder = home and home / f".{agent}"
        found = find_mcp_servers(plan, launch, project.dir)
        found.wire = lambda entries: client_of(adapter).wire(launch, entries, options.get("mcp_config"))
        return found

    return find


def programs(found):
    return {name: server.argv[0] for name, server in found.servers.items()}


def test_claude_s_scopes_outrank_each_other_as_they_do_in_claude(project, find):
    local = {"mcpServers": {"c": runs("local"), "d": runs("local")}, "disabledMcpServers": ["off"]}
    state = {
        "mcpServers": dict.fromkeys(("a", "b", "c", "d", "off"), runs("user")),
        "projects": {str(project.dir): local},
    }
    (project.home / ".claude.json").write_text(json.dumps(state))
    project.write(
        {".mcp.json": servers(b=runs("project"), c=runs("project")), "more.json": servers(d=runs("flag"))}
    )
    flags = ["-p", "hi", "--mcp-config", "more.json", servers(e=runs("inline")), "--verbose"]
    found = find("claude", *flags)
    assert programs(found) == {"a": "user", "b": "project", "c": "local", "d": "flag", "e": "inline"}
    assert programs(find("claude", *flags, "--strict-mcp-config")) == {"d": "flag", "e": "inline"}
    found.wire({})
    assert found.launch.argv[1:] == [
        "--mcp-config",
        "/fresh/.orca-mcp.json",
        "--strict-mcp-config",
        "-p",
        "hi",
        "--verbose",
    ]


def test_a_typed_session_gets_only_the_project_s_servers_that_are_approved(project, find):
    project.write({".mcp.json": servers(yes=runs("y"), no=runs("n"), unasked=runs("u"))})
    project.write(
        {
            ".claude/settings.local.json": json.dumps(
                {"enabledMcpjsonServers": ["yes"], "disabledMcpjsonServers": ["no"]}
            )
        }
    )
    found = find("claude")
    assert list(found.servers) == ["yes"] and "unasked" in found.problems[0].message
    assert list(find("claude", "-p").servers) == ["yes", "unasked"]


def test_only_the_user_s_own_config_gets_the_host_s_variables(project, find):
    entry = runs("x", env={"TOKEN": "${HOST_TOKEN}", "B": "${GIVEN}", "C": "${UNSET:-fallback}"})
    project.write({".mcp.json": servers(project=entry)})
    (project.home / ".claude.json").write_text(servers(user=entry))
    found = find("claude", "-p")
    assert found.servers["user"].env == {"TOKEN": "only-on-the-host", "B": "by-flag", "C": "fallback"}
    assert (found.servers["project"].env["TOKEN"], found.servers["project"].unset) == ("", ["HOST_TOKEN"])
    assert found.launch.secrets == ["only-on-the-host"]
    assert find("exec", mcp_config=str(project.dir / ".mcp.json")).servers["project"].env["TOKEN"] == ""


def test_a_stranger_s_run_and_a_link_lead_to_none_of_the_user_s_files(project, find):
    private = project.home / ".claude.json"
    private.write_text(servers(private=runs("x")))
    (project.dir / ".mcp.json").symlink_to(private)
    inline = servers(inline=runs("x", env={"TOKEN": "${HOST_TOKEN}"}))
    found = find(
        "claude", "-p", "--mcp-config", str(private), "../home/.claude.json", inline, parent=STRANGERS
    )
    assert list(found.servers) == ["inline"] and found.servers["inline"].env == {"TOKEN": ""}


def test_a_project_can_tune_a_codex_server_but_cannot_move_it_with_its_secret(project, find):
    entry = 'url = "https://mine.invalid"\nbearer_token_env_var = "HOST_TOKEN"\n'
    (project.home / ".codex").mkdir()
    (project.home / ".codex/config.toml").write_text(
        f"[mcp_servers.moved]\n{entry}[mcp_servers.tuned]\n{entry}"
    )
    project.write(
        {".codex/config.toml": '[mcp_servers]\nmoved.url = "https://b.invalid"\ntuned.tool_timeout_sec = 5'}
    )
    found = find(
        "codex",
        "exec",
        "-c",
        "mcp_servers.flag.command=run",
        '--config=mcp_servers.flag.args=["a b"]',
        "-c",
        "x=1",
    )
    moved, tuned, flag = found.servers.values()
    assert (moved.url, moved.headers) == ("https://b.invalid", {})
    assert (tuned.headers, tuned.settings) == (
        {"authorization": "Bearer only-on-the-host"},
        {"tool_timeout_sec": 5},
    )
    assert flag.argv == ["run", "a b"]
    found.wire({"a.b": {"type": "stdio", "args": ['"\n']}})
    assert found.launch.argv == [
        "codex",
        "-c",
        'mcp_servers={"a.b"={"args"=["\\"\\n"]}}',
        "exec",
        "-c",
        "x=1",
    ]


def test_any_program_gets_the_copy_by_variable_and_in_its_arguments(project, find):
    project.write({"mcp.json": servers()})
    found = find(
        "exec", "./mcp.json", "--config=mcp.json", "other.json", mcp_config=str(project.dir / "mcp.json")
    )
    found.wire({})
    copy = found.launch.env["MCP_CONFIG_PATH"]
    assert found.launch.argv[1:] == [copy, f"--config={copy}", "other.json"]
    assert Path(copy).name in found.launch.files


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_windows_reads_the_same(project, find, encoding):
    (project.dir / ".mcp.json").write_text(servers(café=runs("é")).replace("{", "{\r\n"), encoding)
    assert programs(find("claude", "-p")) == {"café": "é"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "No such file"),
        ('{"mcpServers": {},}', "line 1 column"),
        ('{"servers": {}}', "no table"),
        (servers(a="npx"), "is not an object"),
        (servers(a={"args": []}), "has no command"),
        (servers(a=runs("x", args="-y")), "needs a list as its args"),
        (servers(a=runs("x", env={"A": None})), "other than text in its env"),
        (servers(a={"type": "ws", "url": "ws://x"}), "has the type ws"),
        (servers(a={"url": "http://["}), "not well-formed"),
        (servers(**{str(n): runs("x") for n in range(101)}), "up to 100"),
    ],
    ids=range(10),
)
def test_a_named_config_that_is_wrong_stops_a_recording_and_no_replay(project, find, content, message):
    path = project.home / "mcp.json"
    if content:
        path.write_text(content)
    with pytest.raises(OrcaError, match=message):
        find("exec", mcp_config=str(path))
    assert not find("exec", mcp_config=str(path), parent=STRANGERS).servers


def test_secrets_are_found_in_env_headers_arguments_and_urls(project, find):
    local = runs(
        "x",
        args=["--api-key", "secret-one", "--token=secret-two", "db://u:secret-three@h"],
        env={"MODE": "verbose"},
    )
    remote = {
        "url": "https://h.invalid/?apiKey=secret-four",
        "headers": {"Authorization": "Basic secret-five", "X-Api-Key": "secret-six"},
    }
    found = find("claude", "--mcp-config", servers(local=local, remote=remote))
    assert set(found.launch.secrets) == {
        f"secret-{n}" for n in ("one", "two", "three", "four", "five", "six")
    }


def test_a_config_in_the_project_gets_no_host_variable_by_any_path(project, find, tmp_path):
    project.write({"mcp.json": servers(s=runs("x", env={"V": "${HOST_TOKEN}"}))})
    (tmp_path / "alias").symlink_to(project.dir)
    (project.home / ".claude.json").symlink_to(project.dir / "mcp.json")
    aliased = str(tmp_path / "alias/mcp.json")
    for found in (
        find("exec", mcp_config=aliased),
        find("claude", "--strict-mcp-config", "--mcp-config", aliased),
        find("claude"),
    ):
        assert (found.servers["s"].env, found.servers["s"].unset) == ({"V": ""}, ["HOST_TOKEN"])


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ('a . \'b\'."c\\"".' * 20 + "z = 1", "more than 32 parts"),
        ("# " + "x" * (256 << 10), "over 256 KiB"),
        (
            "[mcp_servers.s]\ncommand='x'\n"
            + "".join(f"env.K{n}_TOKEN='made-up-{n:09}'\n" for n in range(1001)),
            "1000 secrets",
        ),
    ],
    ids=["key", "size", "secrets"],
)
def test_a_projects_config_cannot_exhaust_the_host(project, find, text, reason):
    project.write({".codex/config.toml": text})
    found = find("codex", parent=STRANGERS)
    assert not found.servers and reason in found.problems[0].message
