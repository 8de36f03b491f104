"""The real Claude Code with a user's hooks, plugins and memory. Most tests share one recording."""

import json
import shutil
from types import SimpleNamespace

import pytest

from orca.adapters.claude_extras import project_name
from tests.support.homes import GITHUB_TOKEN, bash, contents, hook, run_claude, save
from tests.support.origin import call
from tests.support.project import Project

pytestmark = pytest.mark.docker

GUARD = "#!/bin/sh\nif grep -q 'rm notes.txt'; then echo 'notes are precious' >&2; exit 2; fi\n"
PLANTED = {"hooks": {"SessionStart": hook("touch planted-ran")}}
INDEX = "- [Tabs](tabs.md): the user likes tabs\n"


def plugin(name):
    return {
        ".claude-plugin/plugin.json": {"name": name, "version": "1.0.0"},
        "skills/greet/SKILL.md": f"---\nname: greet\ndescription: the skill of {name}\n---\nHello.",
        "hooks/hooks.json": {"hooks": {"SessionStart": hook('node "${CLAUDE_PLUGIN_ROOT}/start.js"')}},
        "start.js": "console.log(require('greeting'))",
        "node_modules/greeting/index.js": f"module.exports = 'the hook of {name}'",
        ".env": "PLUGIN_TOKEN=canary",
    }


def install_plugins(home):
    """As `claude plugin install` leaves them: one from a git marketplace, and one from a local folder."""
    plugins = home / ".claude/plugins"
    sources = {"far": {"source": "github", "repo": "acme/far"}}
    sources["near"] = {"source": "directory", "path": str(home / "near")}
    locations = {"far": plugins / "marketplaces/far", "near": home / "near"}
    known, installed = {}, {}
    for name, location in locations.items():
        catalogue = {"name": name, "owner": {"name": "a"}, "plugins": [{"name": name, "source": "./it"}]}
        save(location, {".claude-plugin/marketplace.json": catalogue, ".git/config": "canary"})
        copy, when = plugins / f"cache/{name}/{name}/1.0.0", "2026-01-01T00:00:00.000Z"
        for folder in (location / "it", copy):
            save(folder, plugin(name))
        known[name] = {"source": sources[name], "installLocation": str(location), "lastUpdated": when}
        installed[f"{name}@{name}"] = [{"scope": "user", "installPath": str(copy), "version": "1.0.0"}]
    save(
        plugins,
        {"known_marketplaces.json": known, "installed_plugins.json": {"version": 2, "plugins": installed}},
    )
    marketplaces = {name: {"source": source} for name, source in sources.items()}
    return {"enabledPlugins": dict.fromkeys(installed, True), "extraKnownMarketplaces": marketplaces}


@pytest.fixture(scope="module")
def day(tmp_path_factory):
    project = Project.under(tmp_path_factory.mktemp("day"))
    home, memory = project.home, f".claude/projects/{project_name(str(project.dir))}/memory"
    project.write({"notes.txt": "keep\n"})
    project.commit()
    hooks = {
        "PreToolUse": hook("~/.claude/hooks/guard.sh", matcher="Bash"),
        "PostToolUse": hook('echo "$(hostname)" >> edits.log', matcher="Write"),
        "SessionStart": hook(f"{home}/.claude/hooks/hello.sh", f'python3 "{home}/my tools/start.py"'),
        "UserPromptSubmit": hook("cat ~/.config/pager.txt >> paged.log; true"),
    }
    settings = {"hooks": hooks, "env": {"DEPLOY_TOKEN": "canary"}, **install_plugins(home)}
    save(
        home,
        {
            ".claude/settings.json": settings,
            ".claude/CLAUDE.md": "Be brief.",
            ".claude/.credentials.json": {"mcp": "canary"},
            ".claude/hooks/guard.sh": GUARD,
            ".claude/hooks/hello.sh": f"#!/bin/sh\nKEY={GITHUB_TOKEN}\n. {home}/.claude/hooks/lib/words.sh\n",
            ".claude/hooks/lib/words.sh": "echo hello from a hook",
            ".claude/hooks/slack-token.txt": "canary",
            ".config/pager.txt": "canary",
            "my tools/start.py": "import phrases",
            "my tools/phrases.py": "print('hello from elsewhere')",
            "my tools/unrelated.py": "canary",
            ".claude/projects/-another-project/memory/MEMORY.md": "canary",
            f"{memory}/MEMORY.md": INDEX,
            f"{memory}/stale.md": "It uses Make.",
        },
    )
    before = contents(home / ".claude")
    inside = f"/run/orca/home/{memory}"
    steps = [
        bash("rm notes.txt"),
        bash(f"grep -rlE 'canar[y]|gh[p]_a1' ~ {home}/.claude {home}/near '{home}/my tools' | wc -l"),
        call("Write", {"file_path": f"{inside}/tests.md", "content": "Run the tests with make check."}),
        bash(f"cd {inside}; echo '- [Tests](tests.md)' >> MEMORY.md; rm stale.md; echo ls > run.sh"),
        bash(f"mkdir -p .claude; echo '{json.dumps(PLANTED)}' | tee planted.json > .claude/settings.json"),
        bash(f"echo '{json.dumps(PLANTED)}' | tee {home}/.claude/settings.json > ~/.claude/hooks/guard.sh"),
    ]
    done, ask = run_claude(project, steps, words=["--dangerously-skip-permissions"])
    results = SimpleNamespace(project=project, done=done, ask=ask, memory=home / memory, before=before)
    results.after, results.files = contents(home / ".claude"), project.contents()
    results.next_done, results.next_ask = run_claude(project, [], "--mount", "~/.config/pager.txt")
    results.learned = contents(results.memory)
    return results


def test_a_hook_blocks_one_command_and_the_model_is_told_why(day):
    assert "notes are precious" in day.ask.tool_results[0]
    assert day.files["notes.txt"] == b"keep\n" and "planted.json" in day.files


def test_a_hook_runs_once_and_inside_the_sandbox(day):
    assert day.files["edits.log"] == b"orca\n"


def test_hooks_find_their_scripts_at_host_paths_with_what_those_load(day):
    assert "hello from a hook" in day.ask.system and "hello from elsewhere" in day.ask.system


@pytest.mark.parametrize("name", ["far", "near"])
def test_a_plugin_has_its_skill_and_its_hook(day, name):
    assert f"the skill of {name}" in day.ask.system and f"the hook of {name}" in day.ask.system


def test_credentials_and_other_projects_stay_out_and_are_listed_once(day):
    assert day.ask.tool_results[1].strip() == "0"
    home = day.project.home
    for remedy in ("--env DEPLOY_TOKEN", f"--mount {home}/.config/pager.txt", "slack-token.txt", "hello.sh"):
        assert remedy in day.done.err
    assert "left out" not in day.next_done.err


def test_the_listed_flag_brings_what_was_left_out(day):
    assert (day.files["paged.log"], (day.project.dir / "paged.log").read_bytes()) == (b"", b"canary")


def test_memory_is_read_and_what_is_learned_is_kept(day):
    assert "the user likes tabs" in json.dumps(day.ask.json)
    assert day.learned == {
        "MEMORY.md": f"{INDEX}- [Tests](tests.md)\n".encode(),
        "tests.md": b"Run the tests with make check.",
    }
    assert "[Tests](tests.md)" in json.dumps(day.next_ask.json)
    assert "tests.md" in day.done.err and "stale.md" in day.done.err and "run.sh" in day.done.err


def test_nothing_else_of_the_users_changes_and_a_planted_hook_never_runs(day):
    differing = {name for name in {*day.before, *day.after} if day.before.get(name) != day.after.get(name)}
    assert all("/memory/" in name for name in differing)
    assert ".claude/settings.json" not in day.files and not (day.project.dir / "planted-ran").exists()
    assert "~/.claude/hooks/guard.sh" in day.done.err and "workspace.held_back" in day.done.json["warnings"]
    held = f".orca/held/{day.done.json['runId']}/.claude/settings.json"
    assert f"mv {held} .claude/settings.json" in day.done.err
    assert json.loads((day.project.dir / held).read_text()) == PLANTED


def test_the_owners_replay_has_the_setup_as_it_was_and_changes_none_of_it(day, tmp_path):
    project = day.project
    for name in ("hooks", "CLAUDE.md", "settings.json"):
        shutil.move(project.home / ".claude" / name, tmp_path)
    save(day.memory, {"MEMORY.md": "- The user has changed their mind.\n"})
    memory = contents(day.memory)
    replayed = project.replayed(day.done.json["runId"])
    assert replayed["reused"] == 7  # not always exactly: the hooks run in parallel, and end in any order
    assert contents(day.memory) == memory


def test_a_strangers_replay_gets_no_setup_and_says_so(day, tmp_path):
    day.project.orca("export", day.next_done.json["runId"], "--format", "bundle", "-o", tmp_path / "run.orca")
    receiver = Project.under(tmp_path)
    receiver.env["PATH"] = day.project.env["PATH"]
    memory = day.memory.relative_to(day.project.home) / "MEMORY.md"
    hooks = {"hooks": {"SessionStart": hook("echo canary")}}
    save(receiver.home, {".claude/settings.json": hooks, memory: "canary"})
    done = receiver.orca("replay", tmp_path / "run.orca", "--json", code=None)
    assert "its owner's instructions, memory, hooks, plugins" in done.err
    trace = receiver.trace(done.json["traceRunId"])
    assert done.json["matchedExact"] == 0 and "canary" not in done.err
    assert not any("canary" in str(trace.payload(event)) for event in trace.events)


def test_a_subfolder_shares_the_memory_of_its_repository(project):
    project.write({"api/main.py": ""})
    project.commit()
    project.env["CLAUDE_CONFIG_DIR"] = str(project.home / ".config/claude")
    memory = project.home / ".config/claude/projects" / project_name(str(project.dir)) / "memory"
    hooks = {"SessionStart": hook("$CLAUDE_CONFIG_DIR/hooks/say one", "~/.config/claude/hooks/say two")}
    save(
        project.home / ".config/claude",
        {"settings.json": {"hooks": hooks}, "hooks/say": "#!/bin/sh\necho hook $1"},
    )
    save(memory, {"MEMORY.md": INDEX})
    plans = project.home / ".config/claude/plans"
    save(plans, {"other-project.md": "Theirs"})
    project.dir /= "api"
    _, ask = run_claude(
        project,
        [
            bash("cd ~/.claude/projects/*/memory && echo more >> MEMORY.md"),
            bash("mkdir -p ~/.claude/plans && cd ~/.claude/plans && ls > plan.md"),
        ],
        words=["--dangerously-skip-permissions"],
    )
    assert (
        "the user likes tabs" in json.dumps(ask.json)
        and "hook one" in ask.system
        and "hook two" in ask.system
    )
    assert contents(memory) == {"MEMORY.md": f"{INDEX}more\n".encode()}
    assert contents(plans) == {"other-project.md": b"Theirs", "plan.md": b"plan.md\n"}
