"""`orca setup` and `orca models`, against scripted origins."""

import json

import pytest

from orca import Orca, OrcaError
from orca.base.config import config_path, load_config
from tests.support.origin import ScriptedOrigin, say

KEY = "made-up-key-0123456789"
MODELS = dict.fromkeys(("gpt-5-mini", "llama"), say(""))


def test_a_provider_is_saved_privately_probed_and_listed_with_prices(project, tmp_path):
    del project.env["ANTHROPIC_API_KEY"], project.env["OPENAI_API_KEY"]
    assert "no provider is set up" in project.orca("models", code=1).err
    (tmp_path / "key").write_text(f"{KEY}\r\n")
    with ScriptedOrigin(MODELS, key=KEY) as origin, open(tmp_path / "key") as key:
        done = project.orca("setup", "local", "--url", f"{origin.url}/v1/", "--key", "-", stdin=key)
        assert "has 2 models" in done.err and "saved" in done.out and KEY not in done.out + done.err
        table = [line.split() for line in project.orca("models").out.splitlines()[1:]]
        assert table == [["local/gpt-5-mini", "$0.2500", "$2.00"], ["local/llama", "-", "-"]]
        project.orca("setup", "--price", "local/llama=0.5, 1")
        listed = project.orca("models", "local", "--json").json
    assert listed[1] == {"model": "local/llama", "provider": "local", "input": 0.5, "output": 1}
    assert (project.home / ".config/orca/config.json").stat().st_mode & 0o777 == 0o600


def test_a_refused_key_is_a_warning_and_a_gateway_keeps_its_own_names(monkeypatch):
    said = []
    orca = Orca(on_log=said.append)
    monkeypatch.setenv("TEAM_KEY", KEY)
    with ScriptedOrigin(MODELS, key=KEY) as origin:
        orca.setup(gateway=origin.url, key="wrong")
        assert "refused the key (401)" in said[-1].message
        with pytest.raises(OrcaError, match="refused the key"):
            orca.models("gateway")
        assert orca.setup("gateway", key_env="TEAM_KEY", models=["llama"])["servers"][0]["key"] == "$TEAM_KEY"
        assert [each["model"] for each in orca.models("gateway")] == list(MODELS)
    saved = json.loads(config_path().read_text())
    assert saved == {"gateway": {"url": origin.url, "api_key_env": "TEAM_KEY"}, "models": ["llama"]}


def test_a_key_does_not_follow_its_provider_to_another_origin():
    def key_after(url, **given):
        return Orca().setup("mine", url=url, probe=False, **given)["servers"][0]["key"]

    assert key_after("https://one.test", key=KEY) == key_after("https://one.test/v1") == "saved"
    assert key_after("https://two.test/v1") is None and KEY not in config_path().read_text()
    assert Orca().setup(remove=["mine"])["servers"] == []


@pytest.mark.parametrize(
    ("name", "given", "message"),
    [
        ("mine", {"url": None}, "no URL yet"),
        ("mine", {"url": "h.test:80"}, "not an http"),
        ("mine", {"url": "https://[oops"}, "not an http"),
        ("mine", {"url": "https://me:secret@h.test"}, "holds a password"),
        (
            "mine",
            {"url": "https://bedrock-runtime.us-east-1.amazonaws.com"},
            "is a cloud's",
        ),
        ("mine", {"api": "vertex", "url": "https://gate.test"}, "names no project and region"),
        ("mine", {"api": "grpc"}, "api: .* 'anthropic'"),
        ("mine", {"key": "secret\nmore"}, "one line of plain ASCII"),
        ("mine", {"key": ""}, "one line of plain ASCII"),
        ("mine", {"key_env": "sk-secret"}, "name of a variable"),
        ("mine", {"prices": {"m": (float("inf"), 1)}}, "finite"),
        ("a/b", {}, "a name has only"),
        (None, {}, "no server to set that for"),
        (None, {"remove": ["nobody"]}, "no provider or price called nobody"),
    ],
)
def test_what_cannot_work_is_refused_and_nothing_is_saved(name, given, message):
    with pytest.raises(OrcaError, match=message) as refusal:
        Orca().setup(name, probe=False, **{"url": "https://h.test"} | given)
    assert "secret" not in str(refusal.value) and not config_path().exists()


def test_a_config_is_read_as_editors_save_it_and_a_broken_one_is_no_empty_one():
    config_path().parent.mkdir()
    config_path().write_text('\ufeff{\r\n"models": ["a"]}\r\n', newline="")
    assert load_config().models == ["a"]
    for text, message in [('{"modls": []}', "modls: there is no such key"), ('{"models": [,]}', "line 1")]:
        config_path().write_text(text)
        with pytest.raises(OrcaError, match=message):
            Orca().setup(models=["b"])
        assert config_path().read_text() == text
