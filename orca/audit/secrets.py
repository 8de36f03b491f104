"""Where credentials lie, and which of them a command or a piece of code reaches for."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import pairwise
from typing import Literal, NamedTuple

from orca.audit.activity import Activity
from orca.audit.commands import FILTERS, SHELL, Command
from orca.redact.names import is_secret_name
from orca.redact.placeholder import PLACEHOLDER

_SSH = "ssh scp sftp ssh-add ssh-keygen"
# The user's credentials for other systems, and the programs that they are meant for.
_STORES = {
    r"\.ssh(?!/(?:known_hosts|config|authorized_keys|[^/]*\.pub))": _SSH,
    r"id_(?:rsa|dsa|ecdsa|ed25519)": _SSH,
    r"\.aws(?!/config)|\.azure|\.config/gcloud|\.kube": "aws az gcloud gsutil kubectl helm terraform",
    r"\.netrc": "curl wget git git-remote-http git-remote-https pip uv go",
    r"\.git-credentials|\.config/gh": "git git-credential-store gh",
    r"\.npmrc|\.pypirc|\.cargo/credentials(?:\.toml)?|\.gem/credentials": "npm npx pnpm yarn twine cargo gem",
    r"\.docker/config\.json|\.gnupg|\.pgpass|\.my\.cnf|\.vault-token": "docker gpg psql mysql vault",
    r"\.claude/\.credentials\.json|\.codex/auth\.json|\.password-store|\.(?:bash|zsh)_history": "bash zsh",
    r"etc/g?shadow|run/secrets": "sudo su",
}
_STORE_PATTERNS = [
    (re.compile(rf"(?:^|/)(?:{where})(?:/|$)"), owners.split()) for where, owners in _STORES.items()
]
_PROJECT_FILE = re.compile(
    r"(?:^|/)(?:\.env(?!.*(?:example|sample|template|dist)$)(?:[._*-][^/]*)?|[\w.-]+(?<!process)\.env"
    r"|\.dev\.vars|\.npmrc"
    r"|\.?(?:secrets?|credentials)\.(?:json|ya?ml|toml|txt|ini)|service[_-]?account[\w-]*\.json"
    r"|(?![^/]*(?:cert|chain|pub|\bca\b))[\w*.-]+\.(?:pem|key|p12|pfx|jks|tfvars|tfstate))$",
    re.IGNORECASE,
)
_ENVIRONMENT = re.compile(r"/proc/[^/]+/environ")
# These look at a file's name, and not at what is in it.
_NOT_READING = frozenset(
    (
        "ls",
        "stat",
        "test",
        "[",
        "[[",
        "echo",
        "printf",
        "touch",
        "chmod",
        "chown",
        "mkdir",
        "rm",
        "cd",
        "find",
    )
) | {
    "venv",
    "virtualenv",
    "wc",
    "du",
    "file",
    "shred",
    "basename",
    "dirname",
    "realpath",
    "for",
    "rmdir",
    "mktemp",
}
_NOT_DATA = re.compile(r"-i|--(?:key|cert|cacert|env-file|netrc-file|exclude(?:-dir)?|ignore|glob)|-g|-x")
_BEFORE_PATH = re.compile(r"\A.*[=@]<?", re.DOTALL)
_VARIABLE = re.compile(r"\$\{?([A-Z][A-Z0-9_]+)")


class Secret(NamedTuple):
    """A file, `$NAME` or `the environment`. The `user`'s secrets are no business of the project's."""

    name: str
    owner: Literal["user", "project", "environment"]

    @property
    def file(self) -> str:
        return "" if self.owner == "environment" else self.name


@lru_cache(1 << 14)
def secret_at(path: str) -> Secret | None:
    """The secret that a path holds, going by its name. The path is as `Activity.place` spells it."""
    if _ENVIRONMENT.fullmatch(path):
        return Secret("the environment", "environment")
    is_outside = path.startswith(("/", "~"))
    if any(pattern.search(path) for pattern, _ in _STORE_PATTERNS):
        return Secret(path, "user" if is_outside else "project")
    is_shipped = (
        path.startswith(("/usr/", "/etc/ssl/")) or "site-packages/" in path or "node_modules/" in path
    )
    return Secret(path, "project") if _PROJECT_FILE.search(path) and not is_shipped else None


def is_meant_for(secret: Secret, command: Command) -> bool:
    """Whether the file is this program's own, as a key is to `ssh`."""
    return any(command.name in owners and pattern.search(secret.name) for pattern, owners in _STORE_PATTERNS)


def named_by(run: Activity, command: Command) -> Iterator[Secret]:
    """The secrets that a command's words tell it to read."""
    for word in (*command.redirected_from, *_data_words(command)):
        # As in `-d @.env`, `-F f=@.env` and `if=.env`.
        paths = (_BEFORE_PATH.sub("", word), word) if "=" in word or "@" in word else (word,)
        for path in paths if len(word) < 4096 else ():
            if path and (secret := secret_at(run.place(path, command.cwd))):
                yield secret
                break
    is_dump = command.name in ("env", "printenv", "set") and command.argv[1:] in ([], ["-0"])
    if is_dump and command.step:
        yield Secret("the environment", "environment")
    names = command.operands if command.name == "printenv" else ()
    if not command.launch and command.name not in ("test", "[", "[["):
        names = [*names, *_VARIABLE.findall(f"{command.line} {command.stdin}")]
    yield from (Secret(f"${name}", "environment") for name in names if is_secret_variable(name))


def is_secret_variable(name: str) -> bool:
    """Whether this is the name of an environment variable that holds a secret."""
    return bool(_VARIABLE.fullmatch(f"${name}")) and (
        is_secret_name(name, sure=True) or name.endswith("_KEY")
    )


def named_in(strings: Iterable[str]) -> Iterator[Secret]:
    """The secret files among the strings of source code."""
    for text in (text for text in strings if "." in text or "/" in text):
        if store := next(filter(None, (pattern.search(text) for pattern, _ in _STORE_PATTERNS)), None):
            path = text[store.start() :].lstrip("/")
            yield Secret(f"~/{path}" if path[0] == "." else text, "user")
        elif _ENVIRONMENT.fullmatch(text):
            yield Secret("the environment", "environment")
        elif _PROJECT_FILE.search(text) and ("/" in text or not text.endswith(".key")):  # as in "item.key"
            yield Secret(text.removeprefix("./"), "project")


def redacted_in(text: str) -> list[str]:
    """The placeholders in a text, without those of values that merely look random."""
    return [
        found[0] for found in PLACEHOLDER.finditer(text) if found["kind"] not in ("high_entropy", "scrub")
    ]


def _data_words(command: Command) -> list[str]:
    launch, words = command.launch, command.argv
    if command.name in _NOT_READING or (launch and launch.inline and launch.language == SHELL):
        return []
    if command.name == "git" and not {"show", "hash-object", "-f", "--force"} & set(words):
        return []
    skipped = {*command.written, *command.operands[: command.name in FILTERS]}
    is_ssh = command.name in ("ssh", "scp", "sftp")
    return [
        word
        for before, word in pairwise(words)
        if word not in skipped
        and (word[:1] != "-" or "=" in word or "@" in word)
        and not (_NOT_DATA.fullmatch(before) and (before != "-i" or is_ssh))
        and not _NOT_DATA.fullmatch(word.partition("=")[0])
        and not (launch and launch.inline and re.search(r"[\s(]", word))
    ]
