"""Which names hold a secret. This is the one definition, for variables, flags, headers and settings."""

import re

_SURE_ENDINGS = (
    r"(?:api|access|secret|private|auth|client)[_-]?key|token|secret|passw(?:or)?d|passphrase|credentials?"
    r"|(?<![a-z])(?:pass|pwd|pat|dsn|authorization|cookie)"
)
URL_PARAMETER = (
    r"(?:[a-z0-9]{1,24}[_.-]){0,4}"
    rf"(?:(?:api|access|auth|client)?(?:{_SURE_ENDINGS})|key|auth|sig|signature)"
)
"""A pattern, without regard to case, for the name of a URL's parameter that holds a secret."""

_SURE = re.compile(rf"(?:{_SURE_ENDINGS})$", re.IGNORECASE)
_LIKELY = re.compile(
    r"SECRET|TOKEN(?!IZ)|PASSW|PASSPHRASE|CREDENTIAL|PRIVATE|WEBHOOK|KEY(?!BOARD|BIND|WORD|MAP)"
    r"|(?<![A-Z])(PASS|PW|PAT|AUTH(ORIZATION|ENTICATION)?|SALT|PEPPER|DSN|SIGNATURE|COOKIE"
    r"|ASSERTION|HEADERS$)(?![A-Z])"
)
# These describe a secret, count a model's tokens or switch something off, and are no secret themselves.
_NO_SECRET = re.compile(
    r"_(FILE|PATH|DIR|HOST|DOMAIN|NAME|USER|USERNAME|TYPE|MODE|METHOD|PROVIDER|ALGORITHM|PREFIX|TTL|EXPIRY"
    r"|EXPIRES_IN|TIMEOUT|LIMIT|LENGTH|ENABLED|HEADER|REMAINING|RESET)$|(?<!SECRET)_UR[LI]$"
    r"|(MAX|MAP|THINKING|INPUT|OUTPUT|LIMIT|REMAINING|RESET)_\w*TOKENS|^(NO|SKIP)_AUTH$"
    r"|^ACCESS_CONTROL_|^PRIVATE$"
)
_WORD_START = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|[^A-Za-z0-9]+")


def is_secret_name(name: str, *, sure: bool = False) -> bool:
    """Whether a value of this name is taken for a secret: `DB_PASS`, `--api-key`, `accessToken`.

    With `sure`, a name that may well mean something else, such as `--sort-key`, does not count.
    """
    words = _WORD_START.sub("_", name).strip("_").upper()
    if words != "PWD" and _SURE.search(words):
        return True
    return not sure and bool(_LIKELY.search(words)) and not _NO_SECRET.search(words)
