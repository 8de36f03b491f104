"""Claude Code."""

import json
import re
from collections.abc import Sequence
from typing import Any

from orca.adapters.base import Adapter, Approvals, Headless, Launch, unquoted
from orca.adapters.claude_extras import PROGRAMS, claude_extras, project_name
from orca.adapters.logins import Login, Token
from orca.adapters.sessions import LATEST, Sessions, session_id_in
from orca.adapters.settings import Config, section
from orca.base.errors import OrcaError
from orca.match.drift import UUID
from orca.match.rules import Drift, Rules
from orca.wire.model import Request

_CLOUDS = {"CLAUDE_CODE_USE_BEDROCK": "Amazon Bedrock", "CLAUDE_CODE_USE_VERTEX": "Google Vertex AI"}
_CONFIG = Config(
    path=".claude/settings.json",
    withheld=(
        *("apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "otelHeadersHelper", "forceLoginMethod"),
        *("forceLoginOrgUUID", "sandbox", "autoMemoryDirectory", *PROGRAMS),
        *("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy"),
        *("NODE_EXTRA_CA_CERTS", "CLAUDE_CONFIG_DIR", "CLAUDE_CODE_ENABLE_TELEMETRY", *_CLOUDS),
    ),
    servers={"ANTHROPIC_BASE_URL": "anthropic"},
    pinned={"model": str, "effortLevel": str, "alwaysThinkingEnabled": bool, "permissions": dict},
)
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
    surroundings=(("# gitStatus\n", "</system-reminder>"), ("gitStatus: This is the git status", "")),
    events=(
        ("[SYSTEM NOTIFICATION - NOT USER INPUT]", "</task-notification>"),
        ("<task-notification>", "</task-notification>"),
    ),
)


def _prepare(launch: Launch) -> None:
    settings = _CONFIG.read(launch)
    variables = {**launch.host_env, **section(settings, "env")}
    for variable, cloud in _CLOUDS.items():
        if not launch.replaying and variables.get(variable, "0") not in ("", "0", "false", 0):
            hint = f"unset {variable}, or put a gateway in front of it and pass --upstream-anthropic"
            raise OrcaError(f"Claude Code on {cloud} is not supported", hint)
    _CONFIG.write(launch, settings, **launch.extras)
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
    passes=("ANTHROPIC_MODEL", *(f"ANTHROPIC_DEFAULT_{tier}_MODEL" for tier in ("OPUS", "SONNET", "HAIKU"))),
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
