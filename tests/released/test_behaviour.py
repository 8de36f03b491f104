"""The released promises that a list of names cannot hold: each is tried as a user's program would."""

import http.client
import itertools
import json
import signal
from urllib.parse import urlsplit

import pytest

from orca import Orca
from tests.released.commands import run_all
from tests.released.store import FIRST_STORE, remove_engine, unpack
from tests.support.origin import ScriptedOrigin, say

ADAPTER = """
from orca.adapters import Adapter, Config, Drift, Launch, Rules, asks_to

CONFIG = Config(path=".acme/config.json", withheld=("private",), pinned={"model": str}, forced={"new": False})

def prepare(launch):
    assert isinstance(launch, Launch) and not launch.replaying
    assert launch.settings_file("config.json").is_file()
    CONFIG(launch)
    launch.argv.append(launch.keep("word", launch.host_env["WORD"]))
    launch.env["PLACES"] = f"{launch.proxy} {launch.home} {launch.workdir}"
    launch.files["made.txt"] = b"made"
    launch.warnings.append("acme warns")
    launch.secrets.append("a-secret-of-acme")

ACME = Adapter(
    id="acme",
    aliases=("ac",),
    program="sh",
    args=("agent.sh",),
    env={"ACME_URL": "{proxy}", "ACME_KEY": "{key}"},
    passes=("ACME_MODEL",),
    settings_folder=(".acme", "ACME_HOME"),
    settings=("RULES.md",),
    prepare=prepare,
    rules=Rules(drifts=(Drift("job id", r"Started job (\\w+)", maps=True),)),
    is_side_call=asks_to("Write a title"),
    state_files=("/.acme.log",),
)
"""
ACME_AGENT = """
[ "$PLACES" = "$ACME_URL $HOME $PWD" ] && [ "$ACME_KEY" ] || exit 1
echo "$1 $ACME_MODEL $(cat ~/made.txt) $(cat ~/.acme/RULES.md)"
cat ~/.acme/config.json
exit 3
"""
CALLS_EACH_API = """
import json, os, urllib.request

messages = {"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": "hi"}]}
contents = {"contents": [{"role": "user", "parts": [{"text": "hi"}]}]}
for url, body in {
    os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages": messages,
    os.environ["MY_URL"] + "/chat/completions": messages,
    os.environ["MY_URL"] + "beta/models/m:generateContent": contents,
}.items():
    headers = {"content-type": "application/json", "anthropic-version": "2023-06-01"}
    urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers)).read()
"""
SUITE_KEYS = 'from = 1\nsetup = "true"\nverify = "true"\nverify_timeout = 5\nprotect = ["tests"]\n'


@pytest.mark.docker
def test_another_packages_adapter_runs_its_agent(project):
    project.write(
        {
            "agent.sh": ACME_AGENT,
            "../site/orca_acme.py": ADAPTER,
            "../site/orca_acme-1.dist-info/METADATA": "Name: orca-acme\nVersion: 1\n",
            "../site/orca_acme-1.dist-info/entry_points.txt": "[orca.adapters]\nacme = orca_acme:ACME\n",
            "../home/.acme/RULES.md": "rules",
            "../home/.acme/config.json": '{"model": "m", "private": "p"}',
        }
    )
    project.env |= {"PYTHONPATH": str(project.dir.parent / "site"), "WORD": "kept", "ACME_MODEL": "passed"}
    done = project.orca("record", "ac", code=3)
    words, config = done.out.splitlines()
    assert (words, json.loads(config)) == ("kept passed made rules", {"model": "m", "new": False})
    assert "acme warns" in done.err


@pytest.mark.docker
def test_variables_choose_the_servers(project):
    project.write({"main.py": CALLS_EACH_API})
    record = ["record", "generic-openai", "--", "python3", "main.py"]
    with ScriptedOrigin([say("Hi.")]) as gateway, ScriptedOrigin([say("Hi.")]) as upstream:
        project.env |= {"ORCA_GATEWAY_URL": gateway.url, "ORCA_GATEWAY_KEY": "made-up-gateway-key"}
        project.env |= {"ORCA_BASE_URL_VARS": "MY_URL", "ORCA_UPSTREAM_GEMINI": upstream.url}
        project.orca(*record)
        assert (len(gateway.requests), len(upstream.requests)) == (2, 1)
        assert gateway.requests[1].headers["authorization"] == "Bearer made-up-gateway-key"
        project.use(upstream)  # sets ORCA_UPSTREAM_ANTHROPIC and ORCA_UPSTREAM_OPENAI too
        project.orca(*record)
        assert (len(gateway.requests), len(upstream.requests)) == (2, 4)


@pytest.mark.parametrize(("variable", "folder"), [("ORCA_HOME", "config"), ("XDG_CONFIG_HOME", "orca")])
def test_variables_move_the_config(tmp_path, monkeypatch, variable, folder):
    monkeypatch.delenv("ORCA_HOME")
    monkeypatch.setenv(variable, str(tmp_path / "moved"))
    assert Orca(tmp_path).setup()["path"] == str(tmp_path / "moved" / folder / "config.json")


def test_a_timeout_and_a_signal_have_their_exit_codes(project):
    project.orca("record", "exec", "--no-sandbox", "--timeout", "0.1", "--", "sleep", "60", code=124)
    project.orca("record", "exec", "--no-sandbox", "--", "sh", "-c", "kill -TERM $$", code=143)


def test_a_suite_takes_every_released_key(project):
    remove_engine(project)
    task = f'[[task]]\nname = "t"\nrun = "run_0123456789ab"\n{SUITE_KEYS}'
    suite = f'models = ["m"]\nrepeat = 2\n{SUITE_KEYS}{task}'
    project.write({"known.toml": suite, "unknown.toml": f"{suite}no_such_key = 1\n"})
    known, unknown = run_all(project, [["compare", "known.toml"], ["compare", "unknown.toml"]])
    assert "run_0123456789ab" in known.err  # the keys are checked first, and then the run is missed
    assert "no_such_key" in unknown.err and "run_0123456789ab" not in unknown.err


def test_the_viewer_serves_its_page_to_the_token_until_interrupted(tmp_path):
    project, stored = unpack(FIRST_STORE, tmp_path)
    with project.start("ui", stored["run"], "--json") as server:
        try:
            lines = itertools.takewhile(lambda line: line != "}\n", server.stdout)
            url = urlsplit(json.loads("".join(lines) + "}")["url"])

            def get(target):
                connection = http.client.HTTPConnection(url.netloc)
                connection.request("GET", target)
                with connection.getresponse() as reply:
                    return reply.status, reply.headers.get_content_type(), reply.read()

            assert (url.hostname, url.path, url.query.partition("=")[0]) == ("127.0.0.1", "/", "token")
            status, media_type, page = get(f"/?{url.query}")
            assert (status, media_type) == (200, "text/html") and stored["run"].encode() in page
            assert get("/")[0] == 403
        finally:
            server.send_signal(signal.SIGINT)
    assert server.returncode == 130
