"""One definition of a secret's name, however the name is spelt and wherever it stands."""

import pytest

from orca.adapters.settings import without_secrets
from orca.redact.names import is_secret_name
from orca.redact.redactor import Redactor
from orca.workspace.ignored.secrets import secrets_of

SECRET = """DB_PASS db-pass dbPass PGPASSWORD MYSQL_PWD GH_PAT accessToken APIKEY x-api-key SENTRY_DSN
    NO_REPLY_PASSWORD RATE_LIMIT_API_KEY MAX_API_KEY"""
PLAIN = """PWD PATH max-tokens map-tokens thinking-tokens TOKENIZER KEYBOARD PASSENGERS GIT_AUTHOR_NAME
    TOKEN_FILE no-auth x-ratelimit-remaining-tokens"""


@pytest.mark.parametrize("name", [*SECRET.split(), *PLAIN.split()])
def test_every_place_agrees(name):
    value, redactor = "hunter-two", Redactor()
    hidden = {
        "name": is_secret_name(name),
        "dotenv": value in secrets_of(name, value),
        "settings": not without_secrets({name: value}),
        "header": not redactor.headers({name: value}),
        "argument": value not in redactor.argv([f"{name}={value}"])[0],
        "option": value not in redactor.argv([f"--{name}", value]),
    }
    assert hidden == dict.fromkeys(hidden, name in SECRET.split())


@pytest.mark.parametrize("name", ["KEYPHRASE", "APIKEYPROD", "SECRET_URL", "sort-key", "auth"])
def test_a_doubtful_name_hides_a_variable_but_no_argument(name):
    assert is_secret_name(name)
    assert Redactor().argv([f"--{name}", "none"]) == [f"--{name}", "none"]


def test_a_prompt_is_no_header():
    assert Redactor().argv(["-p", "Auth: mend the login"]) == ["-p", "Auth: mend the login"]
