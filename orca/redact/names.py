"""Which names hold a secret. This is the one definition, for variables, flags, headers and settings."""

import re

_WORD_START = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|[^A-Za-z0-9]+")
_SECRET = re.compile(
    r"SECRET|TOKEN(?!IZ)|PASSW|PASSPHRASE|CREDENTIAL|PRIVATE|WEBHOOK|KEYS?(?![A-Z])"
    r"|(?<![A-Z])(PASS|PWD|PW|PAT|AUTH(ORIZATION|ENTICATION)?|SALT|PEPPER|DSN|SIGNATURE|COOKIE"
    r"|ASSERTION|HEADERS$)(?![A-Z])"
)
# These describe a secret, or count a model's tokens, and are no secret themselves.
_ABOUT_A_SECRET = re.compile(
    r"_(FILE|PATH|DIR|HOST|DOMAIN|NAME|USER|USERNAME|TYPE|MODE|METHOD|PROVIDER|ALGORITHM|PREFIX|TTL|EXPIRY"
    r"|EXPIRES_IN|TIMEOUT|LIMIT|LENGTH|ENABLED|URL|URI|HEADER|REMAINING|RESET)$"
    r"|(^|_)MAX_|RATE_?LIMIT|^(NO|SKIP|ACCESS_CONTROL)_|^(PWD|PRIVATE)$"
)


def is_secret_name(name: str) -> bool:
    """Whether a value of this name is taken for a secret: `DB_PASS`, `--api-key`, `accessToken`."""
    words = _WORD_START.sub("_", name).strip("_").upper()
    return bool(_SECRET.search(words)) and not _ABOUT_A_SECRET.search(words)
