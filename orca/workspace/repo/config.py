"""Decides which of the host's git settings the sandbox gets, and writes them as config files. No I/O.

Everything is passed on except credentials and what cannot work inside, so a setting that orca has never
heard of still applies.
"""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from orca.redact import shapes
from orca.redact.names import is_secret_name
from orca.workspace.repo.hostgit import Setting, is_true, last_value

DEFAULT_IDENTITY = (Setting("user.name", "orca"), Setting("user.email", "orca@localhost"))
FIXED_ID_LENGTH = Setting("core.abbrev", "7")
"""Git's own choice grows with the project, so a later replay would print other short ids."""

IDENTITY = re.compile(r"(user|author|committer)\.(name|email)")
FILTER_COMMAND = re.compile(r"filter\.(.+)\.(clean|smudge|process)", re.DOTALL)
_SIGNS = re.compile(r"(commit|tag|push)\.gpgsign|tag\.forcesignannotated")
_HOST_ONLY = re.compile(
    # Credentials, and the host's ways to the network.
    r"(credential|http|https|sendemail|imap|ssh)\..*|core\.(askpass|sshcommand|gitproxy)|remote\..*\.proxy"
    # Signing keys stay on the host.
    rf"|{_SIGNS.pattern}|gpg\..*|user\.signingkey|log\.showsignature"
    # The private repository has its own layout, and must not be repacked or watched by a daemon.
    r"|core\.(repositoryformatversion|bare|worktree|fsmonitor|alternaterefscommand)|extensions\..*"
    r"|gc\.auto|maintenance\..*|trace2\..*|safe\.directory|lfs\.storage"
    # Includes have been followed already.
    r"|include\..*|includeif\..*",
    re.DOTALL,
)
_BOOLEANS = ("true", "false", "yes", "no", "on", "off", "0", "1", "")
_WEB_USER = re.compile(r"(\b(?:https?|ftps?)://)[^\s/]*@", re.IGNORECASE)
_PASSWORD = re.compile(r"(://[^\s/:@]*):[^\s/]*@")
_AUTH_HEADER = re.compile(r"(authorization|token|api-key): *(bearer |basic |token )?[\w+/=.-]{8}", re.I)
_URL_SETTING = re.compile(r".*\.(url|pushurl|remote|pushremote|pushdefault|(push)?insteadof)", re.DOTALL)
_SSH_URL = re.compile(r"(git\+)?ssh://|[^/:]+:(?!//|:)")
_PIPELINE = re.compile(r"(?:^|\|)\s*([\w./+-]+)(?=\s|\|)(?:[^|'\"\\;&(){}`]|'[^']*'|\"[^\"\\]*\")*(?=\|[^|])")


def without_credentials(text: str) -> str:
    """`text` with no password or token in its URLs. The user name of an ssh URL is no secret, and stays."""
    return _PASSWORD.sub(r"\1@", _WEB_USER.sub(r"\1", text))


def public_url(url: str) -> str:
    """A remote's URL as the sandbox sees it."""
    url = re.sub(r"^[^/@:]*:[^/@]*@", "", without_credentials(url))
    return re.sub(r"(?is)^(https?://[^?#]*).*", r"\1", url)


def for_sandbox(settings: list[Setting]) -> tuple[list[Setting], list[str]]:
    """The settings that may go inside, and a description of each loss that the user would notice."""
    kept, left_out = [], []
    if any(_SIGNS.fullmatch(each.name) and is_true(last_value(settings, each.name)) for each in settings):
        left_out.append("signing, as the key stays on the host (commits and tags made inside are unsigned)")
    public = [_without_url_credentials(each) for each in settings if not _stays_on_host(each)]
    secret = {each.name for each in public if _holds_credential(each)}
    for setting in public:
        # A filter that read an empty password from the config would encrypt with that.
        needs_secret = _holds_credential(setting) or any(name in setting.value.lower() for name in secret)
        if needs_secret and (refusal := refused_filter(setting, "it needs a credential")):
            kept.append(refusal)
        elif not _holds_credential(setting):
            kept.append(setting)
        elif setting.name.startswith("alias.") or not setting.from_user:
            left_out.append(f"{setting.name}, which holds a credential")
    return kept, left_out


def _without_url_credentials(setting: Setting) -> Setting:
    clean = public_url if _URL_SETTING.fullmatch(setting.name) else without_credentials
    return replace(setting, name=without_credentials(setting.name), value=clean(setting.value))


def _stays_on_host(setting: Setting) -> bool:
    return bool(_HOST_ONLY.fullmatch(setting.name)) or _turns_https_into_ssh(setting)


def _turns_https_into_ssh(setting: Setting) -> bool:
    """The sandbox has no ssh key, but can fetch a public repository by https."""
    rewrites = setting.name.startswith("url.") and setting.name.endswith(".insteadof")
    return rewrites and setting.value.startswith("http") and bool(_SSH_URL.match(setting.name[4:]))


def _holds_credential(setting: Setting) -> bool:
    section, key = setting.name.partition(".")[0], setting.name.rpartition(".")[2]
    if section not in ("alias", "pretty") and is_secret_name(key) and setting.value.lower() not in _BOOLEANS:
        return True
    # A branch may be named like a key, as in `sk-1234-fix-the-login`.
    text = "" if section == "branch" else setting.value
    return any(shapes.keys(text)) or any(shapes.url_credentials(text)) or bool(_AUTH_HEADER.search(text))


def refused_filter(setting: Setting, why: str) -> Setting | None:
    """If `setting` is a filter's command, one that fails in its place.

    Git stores a file as it is when its filter is not configured, so a filter is never just left out.
    """
    if not FILTER_COMMAND.fullmatch(setting.name):
        return None
    return replace(setting, value=f"echo 'orca: this filter cannot run in the sandbox: {why}' >&2; exit 1")


def with_strict_filters(settings: list[Setting], environ: Mapping[str, str]) -> list[Setting]:
    """Make git fail when a filter does. By default it would store the unfiltered text, such as a secret."""
    names, checked = [], []
    for setting in settings:
        if found := FILTER_COMMAND.fullmatch(setting.name):
            names.append(found[1])
            command = "".join(_checks(setting.value, environ)) + setting.value
            setting = replace(setting, value=command or ("" if found[2] == "process" else "cat"))
        checked.append(setting)
    # A required filter needs a command for each direction. These come first, so that real ones win.
    given = {setting.name for setting in settings if setting.branch is None}
    ways = (f"filter.{name}.{way}" for name in dict.fromkeys(names) for way in ("clean", "smudge"))
    unfiltered = [Setting(way, "cat") for way in ways if way not in given]
    return (
        unfiltered + checked + [Setting(f"filter.{name}.required", "true") for name in dict.fromkeys(names)]
    )


def _checks(command: str, environ: Mapping[str, str]) -> Iterator[str]:
    """Shell code that fails if the sandbox lacks what `command` would go on without."""
    for name in sorted({*re.findall(r"\$\{?(\w+)", command)} & environ.keys()):
        yield f': "${{{name}?is not in the sandbox; pass it with --env}}"; '
    for program in _piped_programs(command):  # a pipeline has the status of its last program only
        yield f"type {program} >/dev/null || exit 127; "


def _piped_programs(command: str) -> Iterator[str]:
    """The programs of a plain pipeline, less the last."""
    at = 0
    while found := _PIPELINE.match(command, at):
        yield found[1]
        at = found.end()


def with_identity(settings: list[Setting], environ: Mapping[str, str]) -> list[Setting]:
    """Add the identity that the host's variables give, and orca's own for a user who has none."""
    first = [FIXED_ID_LENGTH]
    if not is_true(last_value(settings, "user.useconfigonly")):
        email = [Setting("user.email", environ["EMAIL"])] if environ.get("EMAIL") else []
        first += [*email, *DEFAULT_IDENTITY]
    defaults = {each.name: each for each in reversed(first) if last_value(settings, each.name) is None}
    last = [
        Setting(f"{role}.{key}", value)
        for role in ("author", "committer")
        for key in ("name", "email")
        if (value := environ.get(f"GIT_{role}_{key}".upper()))
    ]
    return [*defaults.values(), *settings, *last]


def added_to(base: list[Setting], settings: list[Setting]) -> list[Setting]:
    """What a repository's config must hold to give `settings`, when the global config holds `base`."""

    def by_name(each: list[Setting]) -> dict[str, list[tuple[str, str | None]]]:
        values: dict[str, list[tuple[str, str | None]]] = {}
        for setting in each:
            values.setdefault(setting.name, []).append((setting.value, setting.branch))
        return values

    wanted = by_name(settings)
    given = {name: len(old) for name, old in by_name(base).items() if wanted.get(name, [])[: len(old)] == old}
    added = []
    for setting in settings:
        if given.get(setting.name):
            given[setting.name] -= 1
        else:
            added.append(setting)
    return added


def encode(settings: Iterable[Setting]) -> bytes:
    """A config file that holds these settings, in order."""
    lines, current = [], None
    for setting in settings:
        section, _, rest = setting.name.partition(".")
        subsection, dot, key = rest.rpartition(".")
        header = f"[{section} {_quoted(subsection)}]" if dot else f"[{section}]"
        if header != current:
            lines.append(current := header)
        plain = re.fullmatch(r"[^\s\"\\#;]+( [^\s\"\\#;]+)*", setting.value)
        lines.append(f"\t{key} = {setting.value if plain else _quoted(setting.value)}")
    return os.fsencode("".join(f"{line}\n" for line in lines))


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
