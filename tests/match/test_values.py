"""What may differ in a tool's result, and what may not. Each row is a command and its two outputs."""

import base64
import itertools
import random
import string

import pytest

from orca.redact.redactor import Redactor
from orca.redact.restoration import restore
from tests.match.conversations import after, matcher

A, B = "9fceb02d0ae598e95dc970b74767f19372d61af8", "3b18e512dba79e4c8300dd08aeb37f8e728b8dad"
LS = "total {}\ndrwxr-xr-x {} me me 4096 {} .\n-rw-r--r-- 1 me me {} {} a.py".format


def replayed(command, recorded, live):
    """Match one result, and return the match and a function that rewrites a later reply."""
    matching = matcher(after(recorded, command=command))
    match = matching.take(after(live, command=command))
    return match, lambda reply: restore(reply, match.bindings, matching.bindings.cues).text


@pytest.mark.parametrize(
    ("command", "recorded", "live"),
    [
        ("pytest", "===== 3 passed in 0.02s =====", "==== 3 passed in 12.40s ===="),
        ("pytest", "===== 3 passed in 59.10s =====", "=== 3 passed in 61.20s (0:01:01) ==="),
        ("python3 -m unittest", "Ran 4 tests in 0.001s\nOK", "Ran 4 tests in 0.250s\nOK"),
        ("npx mocha", "  ✔ adds (48ms)\n  1 passing (61ms)", "  ✔ adds\n  1 passing (1s)"),
        ("npx jest", "PASS a.test.js\nTime:        0.4 s", "PASS a.test.js (5.2 s)\nTime:        5.9 s"),
        ("npx jest", "Time:        0.4 s", "Time:        0.9 s, estimated 1 s"),
        ("node --test", "✔ adds (0.71ms)\n# duration_ms 44.1", "✔ adds (12.3ms)\n# duration_ms 104"),
        ("git commit", "to /c/pre-commit/patch1798708332-76.", "to /c/pre-commit/patch1798708452-102."),
        ("npm ci", "added 3 packages in 912ms", "added 3 packages in 2s"),
        ("cargo test", "test a ... ok\ntest b ... ok", "test b ... ok\ntest a ... ok"),
        ("cargo build", "   Compiling a v0.1.0\n    Finished in 1.20s", "    Finished in 0.03s"),
        ("go test", "ok  \tdemo\t0.004s", "ok  \tdemo\t(cached)"),
        ("date", "Thu Dec 31 07:49:39 UTC 2026", "Fri Jan  1 10:02:01 UTC 2027"),
        (
            "ls -la",
            LS(8, 2, "Dec 31 07:49", 12, "Dec 31 07:49"),
            LS(12, 3, "Jan  1 10:02", 12, "Jan  1 10:02"),
        ),
        ("time make", "real\t0m0.104s", "real\t0m1.950s"),
        ("env", "SSH_AGENT_PID=7", "SSH_AGENT_PID=18"),
        ("python3 a.py", "<A object at 0x7f20417b60b0>", "<A object at 0x7fd8abb73ce0>"),
        ("date | md5sum", f"{A[:32]}  -", f"{B[:32]}  -"),
    ],
)
def test_drift_is_explained(command, recorded, live):
    match, _ = replayed(command, recorded, live)
    assert (match.level, match.unexplained) == ("minor", ())


@pytest.mark.parametrize(
    ("command", "recorded", "live"),
    [
        ("pytest", "12 passed in 0.31s", "11 passed in 0.31s"),
        ("pytest", "12 passed in 0.31s", "12 failed in 0.31s"),
        ("pytest", "12 passed in 0.31s", ""),
        ("pytest", "a.py ..F [100%]", "a.py .F. [100%]"),
        ("pytest", "E assert 1700000 == 2", "E assert 1800000 == 2"),
        ("pytest", "a PASSED\nb FAILED", "a FAILED\nb PASSED"),
        ("pytest --cov", "TOTAL 120 12 90%", "TOTAL 120 24 80%"),
        ("sleep 9 & echo $!; pytest", "57\n57 passed", "61\n61 passed"),
        ("sleep 9 & echo $!; wc -l < a", "57\n120", "57\n121"),
        ("make; echo $?", "10", "12"),
        ("python3 -V", "Python 3.11.2", "Python 3.12.1"),
        ("pip list", "flask 3.0.0", "flask 3.1.0"),
        ("cat conf", "timeout = 30s", "timeout = 60s"),
        ("cat conf", "port = 8080", "port = 9090"),
        ("cat conf", "mode = production", "mode = developing"),
        ("cat a.css", "color: #ff0000", "color: #00ff00"),
        ("cat a.css", "color: #1e90ff", "color: #dc143c"),
        ("cat a.py", "open()\nwrite()\nclose()", "open()\nclose()\nwrite()"),
        ("sort names", "ann\nbob", "bob\nann"),
        ("ls /tmp", "/tmp/report.txt", "/tmp/backup.txt"),
        ("ls -l", LS(8, 2, "Dec 31 07:49", 12, "Dec 31 07:49"), LS(8, 2, "Dec 31 07:49", 13, "Dec 31 07:49")),
        ("sha1sum out", f"{A}  out", f"{B}  out"),
        ("./render | sha1sum", f"{A}  -", f"{B}  -"),
        ("sha1sum out | cut -c1-12", A[:12], B[:12]),
        ("curl -sw '%{http_code}' localhost", "200", "500"),
        ("cargo build", "   Compiling a v0.1.0", "error: could not compile `a`"),
        ("./report", "tests ███░ 3 failed", "tests ████ 0 failed"),
        ("./report", "a.py |  95%| good", "a.py |  40%| poor"),
        ("./deploy", "⠋ waiting", "⠋ error: no route"),
        ("./serve & PID=$!; curl -sw '%{http_code}' localhost; kill $PID", "200", "500"),
        ("./count > /tmp/o.$$; cat /tmp/o.$$", "120", "121"),
        ("./serve & PID=$!; ./leader", "node-1", "node-2"),
        ("pgrep worker | wc -l", "12", "15"),
    ],
)
def test_an_outcome_is_not(command, recorded, live):
    match, _ = replayed(command, recorded, live)
    assert [found.subject for found in match.unexplained] == ["result"]


@pytest.mark.parametrize("form", ["{}", "/tmp/out/a: {}", "src/a.py {}"])
def test_a_word_is_no_random_name_even_where_the_command_makes_one(form):
    words = (
        "OK no PASS FAIL PASSED FAILED XFAIL ERROR False valid ACCEPTED REJECTED ENOENT SIGSEGV SUCCESS E0308"
    )
    for old, new in itertools.combinations(words.split(), 2):
        match, _ = replayed('./check "$(mktemp -d)"', form.format(old), form.format(new))
        assert match.unexplained and not match.bindings, (old, new)


@pytest.mark.parametrize(
    ("command", "recorded", "live", "reply", "served"),
    [
        ("mktemp", "/tmp/tmp.Xk3Lq9ZbTw", "/tmp/tmp.p0RvC7mWqa", "cat {}", None),
        ("mktemp -d /tmp/b.XXXXXX", "/tmp/b.Xk3Lq9", "/tmp/b.p0RvC7", "cp a {}/", None),
        ("mktemp -d /tmp/b.XXXXXX", "/tmp/b.Resite", "/tmp/b.onDate", "cp a {}/", None),
        ("mktemp b.XXX", "b.k3L", "b.RvC", "rm {}", None),
        ("git rev-parse HEAD", A, B, f"git show {A[:8]}", f"git show {B[:8]}"),
        ("git log --oneline", "9fceb02 Fix", "3b18e51 Fix", "git show 9fceb02", "git show 3b18e51"),
        ("git log --oneline", "4815162 Fix", "3b18e51 Fix", "git show 4815162", "git show 3b18e51"),
        ("git log --oneline", "4815162 Fix", "9072634 Fix", "git show 4815162", "git show 9072634"),
        ("sleep 9 & echo $!", "57", "112", "kill 57; head -57 a", "kill 112; head -57 a"),
        ('sleep 9 & job=$!; echo "started $job"', "started 57", "started 112", "kill 57", "kill 112"),
        ("touch out-$$; ls", "out-57", "out-112", "rm {}", None),
        (
            "./serve",
            "on 127.0.0.1:41234",
            "on 127.0.0.1:35007",
            "curl localhost:41234",
            "curl localhost:35007",
        ),
        ("date +%s", "1798703379", "1798789779", "touch -d @{} a", None),
    ],
)
def test_a_value_is_followed(command, recorded, live, reply, served):
    match, rewritten = replayed(command, recorded, live)
    assert not match.unexplained
    assert rewritten(reply.format(recorded)) == (served or reply.format(live))


@pytest.mark.parametrize(
    ("command", "form", "alphabet", "length"),
    [
        ("mktemp -d /tmp/build.XXXXXX", "/tmp/build.{}", string.ascii_letters + string.digits, 6),
        ("node make-folder.js", "made /tmp/app-{}", string.ascii_letters + string.digits, 6),
        ("python3 -c 'print(secrets.token_urlsafe(9))'", "{}", string.ascii_letters + string.digits, 12),
        ("./new-job", "queued as {}", string.ascii_lowercase + string.digits, 12),
        ("git commit -m Fix", "[main {}] Fix", "0123456789abcdef", 7),
        ("git log --oneline", "{} Fix", "0123456789abcdef", 7),
    ],
)
def test_nearly_every_draw_of_a_random_value_is_followed(command, form, alphabet, length):
    draw, missed = random.Random(0).choices, []
    for _ in range(200):
        old, new = (form.format("".join(draw(alphabet, k=length))) for _ in range(2))
        match, rewritten = replayed(command, old, new)
        if match.unexplained or rewritten(old) != new:
            missed.append((old, new))
    assert len(missed) <= 2, missed


@pytest.mark.parametrize("size", [12, 16, 32])
@pytest.mark.parametrize("encode", [base64.b64encode, base64.urlsafe_b64encode])
def test_random_base64_is_followed_wherever_its_signs_fall(encode, size):
    draw, missed = random.Random(0).randbytes, []
    for _ in range(200):
        old, new = (Redactor().text(f"KEY={encode(draw(size)).decode()}.") for _ in range(2))
        match, rewritten = replayed(f"echo KEY=$(openssl rand -base64 {size}).", old, new)
        if match.unexplained or rewritten(old) != new:
            missed.append((old, new))
    assert not missed


@pytest.mark.parametrize(
    ("command", "recorded", "live"),
    [
        ("base64 < result", "LlPLzoW8jgaqVUIY", "k4/jlGCzYVQ5DkBR"),
        ("base64 < brand.txt", "LlPLzoW8jgaqVUIY", "k4/jlGCzYVQ5DkBR"),
        ("openssl rand -base64 9; sha1sum a", f"{A}  a", f"{B}  a"),
        ("openssl rand -base64 9; sleep 9 & echo $!; pytest", "12\n12 failed", "13\n13 failed"),
        ("git diff", "+<secret:high_entropy:0f270707>", "-<secret:high_entropy:3fa0ce9a>"),
        ("openssl rand -base64 12", "vlPF3q/JwWTHDot/", "/usr/bin/openssl"),
        ("openssl rand -base64 12; ./check", "vlPF3q/JwWTHDot/ passed", "XazrLiI2evtF0uiY failed"),
    ],
)
def test_base64_that_was_not_drawn_at_random_is_a_result(command, recorded, live):
    assert replayed(command, recorded, live)[0].unexplained
