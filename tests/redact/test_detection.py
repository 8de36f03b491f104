"""What is a secret, and what only looks like one."""

import base64
import json
import random
import re
import string
import sysconfig
from pathlib import Path

import pytest

from orca.redact.placeholder import PLACEHOLDER, placeholders
from orca.redact.redactor import Redactor
from orca.redact.restoration import restore
from tests.redact.samples import ALPHANUMERIC, KEY, PEM, PEM_LINES, RANDOM, SHAPES, token


def kinds(text):
    return PLACEHOLDER.sub(r"<\g<kind>>", text)


@pytest.mark.parametrize(("kind", "secret"), SHAPES)
@pytest.mark.parametrize("around", ["{}", "KEY={} # set", "'{}'", "one\\n{}\\ntwo", "é{}é", "\ud800 {}"])
def test_a_secret_goes_whole_and_nothing_else_does(kind, secret, around):
    assert kinds(Redactor().text(around.format(secret))) == around.format(f"<{kind}>")


@pytest.mark.parametrize("before", ["Bearer%20", "\x1b[32m", "KEY_"])
def test_sk_needs_no_space_before_it(before):
    assert kinds(Redactor().text(before + "sk-" + "a" * 16)) == before + "<sk_api_key>"


@pytest.mark.parametrize(
    "text",
    [
        "convertUtf8ToBase64String",
        "XMLHttpRequestEventTarget2 TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256",
        "task-runner-with-a-long-name disk-usage-report-generator",
        "0042_auto_20240131_1205_add_user_profile.py 20240131120501_CreateUsersTable",
        "numpy-2.1.3-cp311-cp311-manylinux_2_17_x86_64.manylinux2014_x86_64.whl",
        "/tmp/pytest-of-root/pytest-12/popen-gw1/test_replay_of_a_run0/tmpq7x_k9zv/calc.py",
        "/var/folders/zq/q8k2x7vj5zn1_wq9x4mj3kzr0000gn/T/build",
        "/home/dev/.claude/projects/-tmp-pytest-of-dev-pytest-3-test-x0/memory",
        "550e8400-e29b-41d4-a716-446655440000 3F2504E0-4F89-11D3-9A0C-0305E82C3301",
        "commit 9fceb02d0ae598e95dc970b74767f19372d61af8 run_9f2c14a03b71",
        f'"integrity": "sha512-{token(86, 0, ALPHANUMERIC + "+/")}=="',
        f"calc.py,sha256={token(43)},120",
        f"golang.org/x/text v0.3.0 h1:{token(43)}=",
        f"toolu_01{token(22)} call_{token(24)} msg_01{token(22)} chatcmpl-{token(29)}",
        f"![x](data:image/jpeg;base64,{token(300)}AIza{token(300)})",
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+/",
        'BEGIN = "-----BEGIN PRIVATE KEY-----"\nEND = "-----END PRIVATE KEY-----"\nprint(BEGIN)',
        "ssh://git@example.com/a.git https://example.com/?q=1&keyboard=us",
        "https://{user}:{password}@host/?token={token}&key=$API_KEY sorted(x, key=len)",
    ],
)
def test_ordinary_code_stays(text):
    assert Redactor().text(text) is text


def test_a_token_in_a_path_or_a_diff_is_the_same_token():
    redactor = Redactor()
    name = redactor.text(RANDOM)
    for around in ("/services/hooks/{}/messages", "+{}", "-{}"):
        assert redactor.text(around.format(RANDOM)) == around.format(name)


@pytest.mark.parametrize(
    "form",
    [
        lambda pem: pem,
        lambda pem: pem.replace("\n", "\r\n"),
        lambda pem: pem.replace("\n", " "),
        lambda pem: "KEY=" + json.dumps(pem),
        lambda pem: "\n".join(f"{n:6}\t  {line}" for n, line in enumerate(pem.split("\n"), 998)),
    ],
)
def test_a_private_key_has_the_same_placeholders_in_any_layout(form):
    redactor = Redactor()
    redacted = redactor.text(PEM)
    assert kinds(redacted) == "\n".join(["<private_key>"] * 7)
    assert redactor.text(form(PEM)) == form(redacted)


def test_a_private_key_that_is_cut_off_goes_to_its_end():
    for end in range(PEM.index("\n") + 5, PEM.index(PEM_LINES[-1])):
        assert len(PLACEHOLDER.sub("", Redactor().text(PEM[:end])).replace("\n", "")) < 4


def test_known_values_go_wherever_they_are_even_in_text_seen_before():
    redactor = Redactor()
    text = "xhunter 2/3y ?p=hunter%202%2F3 ?p=hunter+2%2F3"
    assert redactor.text(text) == text
    redactor.know("hunter 2/3", "env")
    redactor.know("true")
    assert kinds(redactor.text(text + " true")) == "x<env>y ?p=<env> ?p=<env> true"
    assert kinds(redactor.text(text)) == "x<env>y ?p=<env> ?p=<env>"


def test_a_known_value_that_is_json_goes_whole():
    redactor = Redactor()
    redactor.know(account := '{"user": "robot", "pin": "swordfish"}')
    assert kinds(redactor.body(json.dumps({"text": account}))) == '{"text": "<known>"}'


def test_a_known_value_inside_a_key_does_not_shield_the_rest():
    assert kinds(Redactor(["api03"]).text(KEY)) == "<sk_api_key><scrub><sk_api_key>"


def test_scrub_takes_literals_of_any_length_and_can_leave_the_rest():
    redactor = Redactor(["e", "Bo", "123456789"], detectors=False)
    once = redactor.text("Bo met sk-" + "a" * 16)
    assert kinds(once) == "<scrub> m<scrub>t sk-" + "a" * 16
    assert redactor.text(once) == once
    assert kinds(redactor.text('"hi" Bo')) == '"hi" <scrub>'
    assert kinds(redactor.text('{"no": 123456789}')) == '{"no": <scrub>}'


def test_the_salt_is_each_redactors_own():
    one, other = Redactor(), Redactor()
    assert one.text(KEY) == one.text(f"{KEY} ").strip() != other.text(KEY)
    assert dict(one.values) == {one.text(KEY): KEY}


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://me:p@ss@host/a@b", "https://<url_credential>:<url_credential>@host/a@b"),
        ("https://abc@host/", "https://<url_credential>@host/"),
        ("/v1/x?alt=sse&key=abc&api-version=1", "/v1/x?alt=sse&key=<url_credential>&api-version=1"),
        (
            "/x?X-Amz-Signature=0af3#access_token=q",
            "/x?X-Amz-Signature=<url_credential>#access_token=<url_credential>",
        ),
    ],
)
def test_urls(url, expected):
    redactor = Redactor()
    once = redactor.url(url)
    assert kinds(once) == expected
    assert redactor.url(once) == once


def test_a_url_in_text_loses_its_password():
    assert kinds(Redactor().text("at postgres://app:pw@db/x.")) == "at postgres://app:<url_credential>@db/x."


def test_argv():
    argv = ["run", "--api-key", "abc", "--db-password=x y", "GH_TOKEN=z", "Authorization: Bearer q", KEY]
    kept = ["--max-tokens", "5", "--token", "--verbose", "-p", "Fix the token parser"]
    redactor = Redactor()
    once = redactor.argv(argv + kept)
    assert list(map(kinds, once)) == [
        *("run", "--api-key", "<argument>", "--db-password=<argument>", "GH_TOKEN=<argument>"),
        *("Authorization: Bearer <argument>", "<sk_api_key>", *kept),
    ]
    assert redactor.argv(once) == once
    assert [restore(argument, redactor.values).text for argument in once] == argv + kept


def test_headers():
    dropped = ["Authorization", "x-api-key", "api-key", "X-Goog-Api-Key", "Cookie", "set-cookie"]
    dropped += ["Proxy-Authorization", "x-amz-security-token", "Helicone-Auth"]
    kept = {"content-type": "text/plain", "anthropic-ratelimit-tokens-limit": "5"}
    redactor = Redactor()
    headers = redactor.headers(dict.fromkeys(dropped, "x") | kept | {"x-echo": KEY})
    assert headers == kept | {"x-echo": redactor.text(KEY)}


def test_binary_loses_keys_and_known_values_only():
    redactor = Redactor()
    redactor.know("pässword")
    noise = bytes(range(256)) + RANDOM.encode()
    data = noise + b"\xffl" + KEY.encode() + b"\x00\xc3" + "pässword".encode()
    key, known = (redactor.text(secret).encode() for secret in (KEY, "pässword"))
    assert redactor.binary(data) == noise + b"\xffl" + key + b"\x00\xc3" + known


@pytest.mark.parametrize("extra", ["", "+/", "-_"])
@pytest.mark.parametrize(("length", "allowed"), [(24, 10), (32, 1), (64, 0)])
def test_few_of_500_random_tokens_are_missed(extra, length, allowed):
    redactor = Redactor()
    tokens = [token(length, seed, ALPHANUMERIC + extra) for seed in range(500)]
    assert sum(len(PLACEHOLDER.sub("", redactor.text(text))) > 8 for text in tokens) <= allowed


def test_tokens_in_one_case_are_found_too():
    draw = random.Random(0)
    tokens = [base64.b32encode(draw.randbytes(20)).decode() for _ in range(200)]
    tokens += [token(32, seed, string.ascii_lowercase + string.digits) for seed in range(200)]
    assert all(PLACEHOLDER.fullmatch(Redactor().text(text)) for text in tokens)


def test_real_code_has_few_hits():
    files = [
        *Path(sysconfig.get_path("stdlib")).glob("*.py"),
        *Path(pytest.__file__).parents[1].glob("_pytest/*.py"),
    ]
    code = "".join(path.read_text("utf-8") for path in files)
    assert len(code) > 2e6
    assert len(placeholders(Redactor().text(code))) < len(code) / 1e6


@pytest.mark.parametrize(
    "workdir",
    ["/tmp/tmpk3x9qz7w_vb2Xq8Lm/my project", "/var/folders/zz/zyxvpxvq6csfxvn_n000000/T/tmpq8x_z3kv"],
)
def test_the_workdir_is_no_secret_in_any_spelling_and_hides_none(workdir):
    text = f"{workdir}/a.py and ~/.claude/projects/{re.sub('[^A-Za-z0-9]', '-', workdir)}/memory"
    assert Redactor().text(text) != text
    redactor = Redactor(workdir=workdir)
    assert redactor.text(text) == text
    assert kinds(redactor.text(f"{workdir}/{RANDOM}")) == f"{workdir}/<high_entropy>"


def test_a_short_workdir_does_not_cut_a_secret_in_two():
    assert kinds(Redactor(workdir=f"/{RANDOM[10:14]}").text(RANDOM)) == "<high_entropy>"
