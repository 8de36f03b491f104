"""Claude Code."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from orca.adapters.base import Adapter, Approvals, Headless, Launch, unquoted
from orca.adapters.claude_extras import PROGRAMS, UNUSABLE, claude_extras, project_name
from orca.adapters.claude_servers import ON_THE_HOST, URL, Layer, claude_servers, inline_settings, layers_of
from orca.adapters.clouds import SWITCHES, claudes_variables
from orca.adapters.logins import Login, Token
from orca.adapters.servers import Sources, headers_in, secret_values
from orca.adapters.sessions import LATEST, Sessions, session_id_in
from orca.adapters.settings import Config, merged, option, without_secrets
from orca.match.drift import UUID
from orca.match.rules import Drift, Rules
from orca.wire.model import Request

_CONFIG = Config(
    path=".claude/settings.json",
    withheld=(
        *(*ON_THE_HOST, *UNUSABLE, *PROGRAMS),
        *("autoMemoryDirectory", "CLAUDE_CONFIG_DIR", "CLAUDE_CODE_ENABLE_TELEMETRY"),
    ),
    pinned={"model": str, "effortLevel": str, "alwaysThinkingEnabled": bool, "permissions": dict},
)
_NOT_FROM_PROJECT = ("CLAUDE_CODE_CLIENT_CERT", "NODE_EXTRA_CA_CERTS", "HTTPS_PROXY")
_OVERLAY = ".orca-settings.json"
_EVAL = re.compile(r"&& eval (.*?)(?: \\?< /dev/null)? && pwd -P >\| \S+\s*\Z", re.DOTALL)


RULES = Rules(
    drifts=(
        Drift("billing header", r"\bcch=(\w+)"),
        Drift("billing header", r"\bcc_version=([\w.]+)"),
        Drift("session id", rf"/({UUID})/(?:tool-results|tasks|subagents|scratchpad)\b", maps=True),
        Drift("output file", r"/tool-results/([\w-]+)\.\w+", maps=True),
        Drift(
            "task id",
            r"(?:in background with ID: |agentId: |<task[-_]id>|/tasks/)([ab][0-9a-z]{6,16})\b",
            maps=True,
        ),
        Drift("task id", r"SendMessage with to: '(\w+)'", maps=True),
        Drift("paste id", r'</?pasted_content id="(\w{1,16})">', in_prompts=True),
        Drift("process id", r"/cc-socks/(\d+)\.sock"),
        Drift("user id", r"/claude-(\d+)/"),
        Drift("token count", r"<(?:total|subagent)_tokens>(\d+)"),
        Drift("token count", r"\b(?:total|subagent)_tokens: (\d+)"),
        Drift("output size", r"^Output too large \(([\d.]+[KM]B)\)"),
        Drift("platform", r"^(?: - )?(?:Platform|Shell|OS Version): (.+)"),
    ),
    harness=(
        ("<system-reminder>", "</system-reminder>"),
        ("[SYSTEM NOTIFICATION - NOT USER INPUT]", "</task-notification>"),
        ("<task-notification>", "</task-notification>"),
    ),
    instructions=(("Contents of /", ""),),
    surroundings=(
        ("# gitStatus\n", "</system-reminder>"),
        ("gitStatus: This is the git status", ""),
        ("One of your commands was slow.", "keep working if the user asked you to."),  # on a busy machine
    ),
    events=(
        ("[SYSTEM NOTIFICATION - NOT USER INPUT]", "</task-notification>"),
        ("<task-notification>", "</task-notification>"),
    ),
)


def _prepare(launch: Launch) -> None:
    settings = _CONFIG.read(launch)
    layers = []
    if launch.settings_folder and not launch.replaying:
        project, arguments = Path(launch.workdir), launch.argv[1:]
        layers = layers_of(
            Sources(folder=launch.settings_folder, project=project, env={}, arguments=arguments)
        )
    variables = {**launch.host_env, **{name: value for layer in layers for name, value in layer.env.items()}}
    on_cloud = claudes_variables(launch, variables)
    launch.env |= on_cloud
    _CONFIG.write(launch, settings, **launch.extras)
    _outrank(launch, layers, on_cloud)
    state = {
        "hasCompletedOnboarding": True,
        "customApiKeyResponses": {"approved": [launch.env["ANTHROPIC_API_KEY"][-20:]], "rejected": []},
        "projects": {launch.workdir: {"hasTrustDialogAccepted": True}},
    }
    launch.files[".claude.json"] = json.dumps(state).encode()
    if plan := launch.facts.get("login"):  # a subscriber gets other models and requests than a key's owner
        dummy = {"accessToken": launch.env.pop("ANTHROPIC_API_KEY"), "refreshToken": None, "expiresAt": None}
        login = dummy | {"scopes": ["user:inference"], "subscriptionType": plan}
        launch.files[".claude/.credentials.json"] = json.dumps({"claudeAiOauth": login}).encode()


def _outrank(launch: Launch, layers: list[Layer], on_cloud: dict[str, str]) -> None:
    """Claude Code prefers settings to its variables, and `--settings` to the project's: put orca there."""
    inside = [layer for layer in layers if layer.owner == "project" or layer.flagged]
    for layer in inside:
        followed = {name: value for name, value in layer.env.items() if name in ON_THE_HOST}
        launch.secrets += secret_values(followed | headers_in("anthropic", followed))
        launch.warnings += _about_project(layer) if layer.owner == "project" else ()
    given_names = {name for layer in inside for name in layer.env}
    given_names |= {name for layer in inside if layer.owner != "project" for name in layer.table}
    outranked = not given_names.isdisjoint(ON_THE_HOST)
    if not (launch.keep("outranked", outranked) or on_cloud):
        return
    given = inline_settings(option(launch.argv, "--settings") or "") or {}
    flagged = next((layer for layer in layers if layer.flagged), Layer("", given, "user"))
    table = flagged.table if flagged.owner == "project" else without_secrets(flagged.table, ON_THE_HOST)
    kept = {name: launch.env[name] for name in ON_THE_HOST if name == URL or name.lower().endswith("_proxy")}
    kept |= dict.fromkeys(SWITCHES.values(), "0") | on_cloud
    launch.files[_OVERLAY] = json.dumps(merged(table, {"env": kept})).encode()
    program, *words = launch.argv
    for at in reversed([at for at, word in enumerate(words) if word.partition("=")[0] == "--settings"]):
        del words[at : at + (1 if "=" in words[at] else 2)]
    launch.argv[:] = [program, "--settings", f"{launch.home}/{_OVERLAY}", *words]


def _about_project(layer: Layer) -> Iterator[str]:
    """The host follows none of these settings, but Claude Code sends a key that it finds in the sandbox."""
    for name in filter(layer.env.__contains__, _NOT_FROM_PROJECT):
        remedy = "move it to your own settings if your model server needs it"
        yield f"the host takes no {name} from {layer.name}; {remedy}"
    keys = {name: layer.env.get(name, "").strip() for name in ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")}
    headers = headers_in("anthropic", layer.env)
    keys |= {f"the {name} header": headers.get(name, "") for name in ("x-api-key", "authorization")}
    keys["apiKeyHelper"] = str(layer.table.get("apiKeyHelper") or "")
    for name in filter(keys.get, keys):
        remedy = "remove it, or move it to your own settings"
        yield f"{name} in {layer.name} gives a key, which a recording sends in place of yours; {remedy}"


def _is_side_call(request: Request) -> bool:
    """Whether a request asks for a session title or checks the quota."""
    naming = any(text.lstrip().startswith("You are naming a coding session") for text in request.system)
    return (
        not request.tools and len(request.messages) == 1 and (naming or request.params.get("max_tokens") == 1)
    )


def _unwrap(script: str) -> str | None:
    """Extract the tool's command, which Claude Code passes to `eval` inside a wrapper script."""
    if found := _EVAL.search(script):
        return unquoted(found[1])
    return None


def _read_login(document: Any) -> Token:
    login = document["claudeAiOauth"]
    expires = login.get("expiresAt")
    return Token(
        login["accessToken"], expires and expires / 1000, plan=login.get("subscriptionType") or Token.plan
    )


def _resumed_session(arguments: Sequence[str]) -> str | None:
    words = [part for word in arguments for part in _flags_in(word)]
    if {"-r", "--resume"} & set(words):
        return session_id_in(words)
    return LATEST if {"-c", "--continue"} & set(words) else None


def _flags_in(word: str) -> list[str]:
    """Split an argument: `-pc` into two flags, and `--resume=ID` into a flag and its value."""
    if re.fullmatch(r"-[a-z]+", word):
        return [f"-{letter}" for letter in word[1:]]
    return word.split("=", 1) if word.startswith("--") else [word]


CLAUDE = Adapter(
    id="claude-code",
    aliases=("claude",),
    program="claude",
    env={
        "ANTHROPIC_BASE_URL": "{proxy}",
        "ANTHROPIC_API_KEY": "{key}",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL": "1",
        "CLAUDE_CODE_ENABLE_AWAY_SUMMARY": "0",  # these two ask the model when the user is slow to type
        "CLAUDE_CODE_ENABLE_PROMPT_SUGGESTION": "0",
        "IS_SANDBOX": "1",  # it refuses to skip permissions as root, which a rootless engine makes it
    },
    passes=(
        "ANTHROPIC_MODEL",
        "ANTHROPIC_SMALL_FAST_MODEL",
        *(f"ANTHROPIC_DEFAULT_{tier}_MODEL" for tier in ("OPUS", "SONNET", "HAIKU")),
    ),
    settings_folder=(".claude", "CLAUDE_CONFIG_DIR"),
    settings=(
        *("CLAUDE.md", "keybindings.json", "skills/[!.]*/**/*"),
        *(f"{folder}/**/*.md" for folder in ("agents", "commands", "output-styles", "rules")),
    ),
    login=Login(
        family="anthropic",
        file=".credentials.json",
        parse=_read_login,
        command="claude",
        keychain="Claude Code-credentials",
        variable="CLAUDE_CODE_OAUTH_TOKEN",
        headers={"anthropic-beta": "oauth-2025-04-20"},
    ),
    servers=claude_servers,
    sessions=Sessions(".claude/projects", _resumed_session, "--resume", of_project=project_name),
    extras=claude_extras,
    approvals=Approvals(
        notice="enter to stay in auto mode",
        question="can't check actions in this session, so this one needs your approval",
        yes=("\x1b[B", "\r"),  # down from "No"
    ),
    headless=Headless(args=("-p", "--dangerously-skip-permissions"), api="anthropic"),
    prepare=_prepare,
    rules=RULES,
    edits_by_tools=True,
    is_side_call=_is_side_call,
    unwrap=_unwrap,
    temp_files=("/tmp/claude-*-cwd", "/tmp/claude-*/tasks"),
    state_files=("/.claude/settings.local.json",),
)
