"""Real images: recipes, builds, and plain images that get orca's layer."""

import io
from datetime import datetime
from pathlib import Path

import docker
import pytest
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding

from orca.base.errors import OrcaError, SandboxError, UsageError
from orca.runtime import images
from orca.runtime.recipes import DEFAULT_BASE, agent_for, known_agents, make_recipe
from tests.runtime.boxes import box
from tests.support.base_image import base_image

PEM = "-----BEGIN CERTIFICATE-----\nQUJD\n-----END CERTIFICATE-----\n"


@pytest.fixture(autouse=True)
def no_build_settings(monkeypatch):
    for name in ("ORCA_IMAGE_BASE", "ORCA_BUILD_CA", "ORCA_BUILD_NETWORK"):
        monkeypatch.delenv(name, raising=False)


def fixed_root():
    """The same bytes every time, so that the engine's build cache serves later runs."""
    key, name = Ed25519PrivateKey.from_private_bytes(bytes(32)), x509.Name.from_rfc4514_string("CN=orca-test")
    builder = x509.CertificateBuilder(
        name, name, key.public_key(), 1, datetime(2020, 1, 1), datetime(2120, 1, 1)
    )
    return builder.sign(key, None).public_bytes(Encoding.PEM)


@pytest.mark.parametrize(
    ("agent", "fetch"),
    [
        ("claude@0.2.1", "from_pypi claude-agent-sdk==0.2.1\n"),
        ("aider", "from_pypi aider-chat\n"),
        ("gemini@1.0.0", "from_npm @google/gemini-cli@1.0.0\n"),
        ("goose@1.2.3", "/download/v1.2.3/goose-{machine}-"),
    ],
)
def test_a_recipe_fetches_the_version_that_was_named(agent, fetch):
    recipe = make_recipe(agent)
    assert fetch in recipe.script
    assert (recipe.tag, recipe.base) == (f"orca-sandbox:{agent.replace('@', '-')}", DEFAULT_BASE)


@pytest.mark.parametrize("agent", known_agents())
def test_every_recipe_is_found_by_its_program(agent):
    program = known_agents()[agent]["program"]
    assert agent_for(program) == agent.replace("claude-code", "claude")
    assert f"\nlink {program} " in make_recipe(agent).script


@pytest.mark.parametrize(
    "choices",
    [
        {"agent": "nonesuch"},
        {"agent": "claude@"},
        {"agent": "claude@1; id"},
        {"packages": ["a b"]},
        {"packages": ["-y"]},
    ],
)
def test_bad_choices_are_refused(choices):
    with pytest.raises(UsageError):
        make_recipe(**choices)


def test_variables_give_the_defaults_and_flags_win(tmp_path, monkeypatch):
    (tmp_path / "ca").write_text(PEM)
    monkeypatch.setenv("ORCA_IMAGE_BASE", "mine")
    monkeypatch.setenv("ORCA_BUILD_CA", str(tmp_path / "ca"))
    monkeypatch.setenv("ORCA_BUILD_NETWORK", "host")
    recipe = make_recipe()
    assert (recipe.base, recipe.network, recipe.certificates) == ("mine", "host", [PEM])
    assert make_recipe(base="other").base == "other"


def test_only_certificates_are_taken_from_a_file_however_it_was_saved(tmp_path):
    text = PEM + PEM.replace("CERTIFICATE", "PRIVATE KEY")
    (tmp_path / "ca").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert make_recipe(ca_certs=[tmp_path / "ca"]).certificates == [PEM]
    (tmp_path / "der").write_bytes(b"\x30\x82\xff")
    with pytest.raises(OrcaError, match="no PEM certificate"):
        make_recipe(ca_certs=[tmp_path / "der"])


@pytest.mark.docker
async def test_a_missing_image_is_never_pulled(tmp_path):
    with pytest.raises(SandboxError, match="pulls none") as caught:
        async with box(tmp_path, image="orca-test:missing", programs=[Path("/bin/claude")]):
            pass
    assert "`orca image build claude`" in caught.value.hint
    with pytest.raises(UsageError, match="not an image's name"):
        async with box(tmp_path, image="a/../../containers"):
            pass


@pytest.mark.docker
@pytest.mark.heavy
async def test_a_plain_image_gets_the_shims_and_shows_nothing_of_the_host(tmp_path):
    calls = [["/bin/bash", "-lc", "exit 3"], ["/bin/sh", "-c", "exit 4"], ["env", "-i", "sh", "-c", "exit 5"]]
    async with box(tmp_path, image=base_image(), workdir="/root/project", trusted=False) as inside:
        assert await inside.shell_calls(*calls) == [3, 4, 5]
        assert (
            await inside.sh("git init -q && touch /tmp/a ~/a && test -e /etc/apt && pwd") == "/root/project"
        )
        facts = inside.sandbox.facts
    assert (facts["image"], facts["image_id"]) == (
        base_image(),
        docker.from_env().images.get(base_image()).id,
    )
    assert facts["mounts"] == [{"path": "/root/project", "writable": True}]


@pytest.mark.docker
@pytest.mark.heavy
async def test_an_image_without_python_is_refused_with_the_way_forward(tmp_path):
    dockerfile = io.BytesIO(f"FROM {base_image()}\nRUN rm /usr/bin/python3".encode())
    image, _ = docker.from_env(timeout=600).images.build(fileobj=dockerfile, network_mode="none", rm=True)
    with pytest.raises(SandboxError, match=r"no Python 3\.9") as caught:
        async with box(tmp_path, image=image.id):
            pass
    assert f"orca image build --base {image.id}" in caught.value.hint


@pytest.mark.docker
@pytest.mark.heavy
async def test_a_built_image_trusts_the_users_root(tmp_path):
    root = tmp_path / "project/root.pem"
    root.parent.mkdir()
    root.write_bytes(fixed_root())
    recipe = make_recipe(base=base_image(), tag="orca-test:root", ca_certs=[root], network="none")
    built = images.build_image(recipe, print)
    async with box(tmp_path, image=recipe.tag) as inside:
        assert await inside.output("openssl", "verify", "root.pem") == "root.pem: OK"
        assert inside.inspect()["Image"] == inside.sandbox.facts["image_id"] == built["Id"]
