"""Codex CLI. It ignores OPENAI_BASE_URL, so it gets a provider of orca's own in a copy of its config."""

import base64
import json
import re
from collections.abc import Sequence
from typing import Any

import tomli_w

from orca.adapters.base import Adapter, Headless, Launch, unquoted
from orca.adapters.codex_extras import PROGRAMS, PROVIDERS, codex_extras
from orca.adapters.codex_servers import chosen_config, codex_servers, profile_name, provider_in
from orca.adapters.logins import Login, Token
from orca.adapters.sessions import LATEST, Sessions, session_id_in
from orca.adapters.settings import Table, option, pin, read_table, section, without_secrets
from orca.base.errors import OrcaError
from orca.match.rules import Drift, Rules
from orca.wire.model import Request

PROVIDER = "orca"
_WITHHELD = (
    *(*PROVIDERS, "mcp_servers"),
    *("forced_login_method", "cli_auth_credentials_store", "otel", "projects"),
    *("log_dir", "sqlite_home"),
)
_PINNED = dict.fromkeys(
    ("model", "model_reasoning_effort", "model_reasoning_summary", "model_verbosity", "approval_policy"), str
)
_SEARCH = "supports_standalone_web_search"
_ABILITIES = (_SEARCH, "supports_websockets")
_PATIENCE = ("request_max_retries", "stream_max_retries", "stream_idle_timeout_ms")
_FEATURES_OFF = ("remote_plugin", "shell_snapshot", "daemon_auto_start")
_NO_SANDBOX = "danger-full-access"
_OWN_PROVIDER = re.compile(
    r"--oss|(?:--config=|-c=?)?\s*"
    r"(?:model_provider|openai_base_url|model_providers\.[\w-]+(?:\.base_url)?)\s*=.*",
    re.DOTALL,
)
_EXEC = re.compile(r"^exec '[^'\n]+' -l?c (.*)\Z", re.DOTALL | re.MULTILINE)


# In code mode a command's result is one line of JSON. Otherwise it has a header.
RULES = Rules(
    drifts=(
        Drift("chunk id", r'(?:^Chunk ID: |"chunk_id":")(\w+)'),
        Drift("duration", r'"wall_time_seconds":([\d.e-]+)'),
        Drift(
            "session id",
            r'(?:running with session ID |"session_id":)(\d+)',
            maps=True,
            cue=r"(?i:session(?:[ _]?id)?|\bs?id)[\"'`:= \\]{1,5}\0",
        ),
        Drift("token count", r"(?:…|original token count: )(\d+)(?: (?:tokens|chars) truncated…|\))"),
        Drift("token count", r'(?:^Original token count: |"original_token_count":)(\d+)'),
        Drift("helper folder", r"/codex-arg0(\w{6})\b", maps=True),
        Drift("time zone", r"<timezone>([^<\n]+)"),
    ),
    harness=(
        ("<environment_context>", "</environment_context>"),
        ("# AGENTS.md instructions", "</INSTRUCTIONS>"),
        ("<user_instructions>", "</user_instructions>"),
        ("<subagent_notification>", "</subagent_notification>"),
    ),
    breaks=("\\n", '"output":"'),
    instructions=(
        ("# AGENTS.md instructions", "</INSTRUCTIONS>"),
        ("<user_instructions>", "</user_instructions>"),
    ),
    surroundings=(("<environment_context>", "</environment_context>"),),
    events=(("<subagent_notification>", "</subagent_notification>"),),
)


def _prepare(launch: Launch) -> None:
    name = profile_name(launch.argv)
    config = read_table(launch.settings_file("config.toml"))
    profile = read_table(launch.settings_file(f"{name}.config.toml")) if name else {}
    chosen = chosen_config(launch.settings_folder, name)
    _refuse_own_provider(launch.argv)
    pin(launch, chosen, _PINNED)

    withheld = (*_WITHHELD, *_PINNED, *(("sandbox_mode", "default_permissions") if launch.sandboxed else ()))
    config = {key: value for key, value in config.items() if key not in PROGRAMS}
    config = without_secrets(config, withheld) | {key: chosen[key] for key in _PINNED if key in chosen}
    config |= {**launch.extras, **_own_settings(launch, section(config, "features"), provider_in(chosen))}
    launch.files[".codex/config.toml"] = tomli_w.dumps(config).encode(errors="replace")
    if name and (profile or name not in section(config, "profiles")):
        launch.files[f".codex/{name}.config.toml"] = tomli_w.dumps(
            without_secrets(profile, withheld if launch.sandboxed else (*withheld, *PROGRAMS))
        ).encode()
    if section(config, "features").get("memories"):
        # Unless it cannot take this lock, Codex has a model rewrite its memory at every start in a new HOME.
        launch.files[".codex/memories.lock/held"] = b""
    if launch.sandboxed:
        _leave_sandboxing_to_orca(launch.argv)


def _own_settings(launch: Launch, features: Table, theirs: Table | None) -> Table:
    """orca's provider has the abilities of the user's own, `theirs`, which is None for OpenAI."""
    provider: Table = {"name": PROVIDER, "base_url": f"{launch.proxy}/v1", "env_key": "OPENAI_API_KEY"}
    abilities = {_SEARCH: True} if theirs is None else theirs
    provider |= {name: True for name in _ABILITIES if launch.keep(name, abilities.get(name) is True)}
    provider |= {name: abilities[name] for name in _PATIENCE if type(abilities.get(name)) is int}
    plugins = "plugins" in launch.extras and features.get("plugins", True)
    return {
        "model_provider": PROVIDER,
        "model_providers": {PROVIDER: provider | {"wire_api": "responses"}},
        "analytics": {"enabled": False},
        "check_for_update_on_startup": False,
        "allow_login_shell": False,  # a login shell would reset PATH, and lose the user's toolchains
        "features": features | {"plugins": plugins} | dict.fromkeys(_FEATURES_OFF, False),
        "projects": {launch.workdir: {"trust_level": "trusted"}},
        **({"sandbox_mode": _NO_SANDBOX} if launch.sandboxed else {}),
    }


def _refuse_own_provider(argv: list[str]) -> None:
    for word in argv:
        if _OWN_PROVIDER.fullmatch(word) or word == "--ignore-user-config":
            hint = "drop it, and name the model server with --upstream-openai URL"
            raise OrcaError(f"{word.partition('{')[0]} would take Codex past orca's proxy", hint)


def _leave_sandboxing_to_orca(argv: list[str]) -> None:
    """Turn off Codex's own sandbox. In a container it cannot start: commands fail, yet Codex exits 0."""
    if option(argv, "-s", "--sandbox") == "read-only" or "--approve-for-me" in argv:
        hint = "drop Codex's --sandbox read-only or --approve-for-me, or pass --no-sandbox to orca"
        raise OrcaError("Codex's own sandbox cannot start inside a container", hint)
    wanted = re.compile(r"\A(--sandbox=)?workspace-write\Z")
    argv[:] = [wanted.sub(rf"\g<1>{_NO_SANDBOX}", word) for word in argv]


def _is_side_call(request: Request) -> bool:
    """Whether a request asks for a conversation's title, as the terminal interface does."""
    about = section(request.params, "client_metadata").get("x-codex-turn-metadata")
    return isinstance(about, str) and '"thread_source":"thread_title"' in about


def _unwrap(script: str) -> str | None:
    """Extract the tool's command, which Codex passes to a final `exec` after loading a shell snapshot."""
    if found := _EXEC.search(script):
        return unquoted(found[1])
    return None if "# Snapshot file" in script or "/shell_snapshots/" in script else script


def _read_login(document: Any) -> Token:
    tokens = document["tokens"] or {}
    token, account = tokens["access_token"], tokens.get("account_id")
    claims = json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
    expires = claims.get("exp")
    return Token(token, expires and float(expires), {"chatgpt-account-id": str(account)} if account else {})


def _resumed_session(arguments: Sequence[str]) -> str | None:
    if {"resume", "fork"} & set(arguments):
        return LATEST if "--last" in arguments else session_id_in(arguments)
    return None


def _with_our_provider(log: bytes) -> bytes:
    """Codex offers only the current provider's conversations, and resumes each with its own provider."""
    return re.sub(rb'("model_provider(?:_id)?":)"[^"\\]*"', rb'\1"%s"' % PROVIDER.encode(), log)


CODEX = Adapter(
    id="codex",
    program="codex",
    env={"OPENAI_API_KEY": "{key}"},
    settings_folder=(".codex", "CODEX_HOME"),
    settings=("AGENTS.md", "AGENTS.override.md", "prompts/**/*", "rules/*", "skills/[!.]*/**/*"),
    login=Login(family="openai", file="auth.json", parse=_read_login, command="codex login"),
    servers=codex_servers,
    sessions=Sessions(".codex/sessions", _resumed_session, "resume", adapt=_with_our_provider),
    extras=codex_extras,
    headless=Headless(args=("exec", "--skip-git-repo-check"), api="openai-responses"),
    prepare=_prepare,
    is_side_call=_is_side_call,
    rules=RULES,
    unasked_tools=("web_search", "image_generation"),
    unwrap=_unwrap,
    edits_by_tools=True,
)
