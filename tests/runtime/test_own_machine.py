"""What an agent has of the user's machine: caches, toolchains, time zone, and servers of its own."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from orca.runtime import etc
from tests.runtime.boxes import is_podman
from tests.support.homes import GITHUB_TOKEN, contents, run_commands, save
from tests.support.installs import unprivileged_project
from tests.support.project import Project

USUAL = (".cache/pip", ".cache/uv", ".npm/_cacache", ".cargo/registry", ".m2/repository", "go/pkg/mod")
CREDENTIALS = (
    ".cargo/credentials.toml",
    ".m2/settings.xml",
    ".npmrc",
    ".npm/_logs/a.log",
    ".cache/pip/.netrc",
)
CARGO_CONFIG = '[source.crates-io]\nreplace-with = "mirror"\n[registries.mine]\ntoken = "canary"\n'
NAMES = ("localhost", "0.0.0.0", "$(hostname)", "app.localhost", "127.0.0.2")
POM = (
    "<project><modelVersion>4.0.0</modelVersion><groupId>a</groupId><artifactId>b</artifactId>"
    "<version>1</version></project>"
)
CHANGE = "cat a/old b/old && echo new > a/old && echo new > new && rm -r b && cat a/old new"


def fill(folder):
    save(folder, {"a/old": "old\n", "b/old": "old\n"})


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    project = Project.under(tmp_path_factory.mktemp("machine"))
    for place in USUAL:
        fill(project.home / place)
    save(project.home, {**dict.fromkeys(CREDENTIALS, "canary"), ".cargo/config.toml": CARGO_CONFIG})
    project.env |= {"TZ": ":/usr/share/zoneinfo/Asia/Kathmandu", "LC_TIME": "C.utf8", "LANGUAGE": "nl:en"}
    commands = {place: f"cd ~/{place} && {CHANGE}" for place in USUAL}
    commands |= {
        "keys": f"grep -Rl 'canar[y]' ~/ {project.home}; grep replace-with ~/.cargo/config.toml",
        "zone": "date +%z; echo $LC_TIME $LANGUAGE",
        "server": "python3 -m http.server 8123 >/dev/null 2>&1 & "
        "until curl -so /dev/null localhost:8123; do sleep 0.1; done; "
        f"for name in {' '.join(NAMES)}; do curl -so /dev/null -w '%{{http_code}} ' http://$name:8123; done; "
        "for name in 0.0.0.0 $(hostname) app.localhost; do "
        "python3 -c \"import urllib.request as u; print(u.urlopen('http://$name:8123').status)\"; done",
    }
    before = contents(project.home)
    done, outputs = run_commands(project, commands.values())
    return SimpleNamespace(
        project=project, done=done, before=before, said=dict(zip(commands, outputs, strict=True))
    )


@pytest.mark.docker
@pytest.mark.parametrize("place", USUAL)
def test_a_cache_is_read_and_written_and_the_hosts_is_unchanged(machine, place):
    assert machine.said[place].split() == ["exit", "0", "old", "old", "new", "new"]
    assert contents(machine.project.home / place).keys() - {".netrc"} == {"a/old", "b/old"}
    assert machine.before.items() <= contents(machine.project.home).items()


@pytest.mark.docker
def test_credentials_beside_the_caches_stay_out_and_are_listed(machine):
    assert machine.said["keys"] == 'exit 0\nreplace-with = "mirror"'
    assert f"--mount {machine.project.home}/.m2/settings.xml" in machine.done.err


@pytest.mark.docker
def test_the_time_zone_and_locale_are_the_users(machine):
    assert machine.said["zone"].split() == ["exit", "0", "+0545", "C.utf8", "nl:en"]


@pytest.mark.docker
def test_the_agent_reaches_its_own_server_by_any_of_its_names(machine):
    assert machine.said["server"].split() == ["exit", "0", *["200"] * (len(NAMES) + 3)]


@pytest.mark.docker
def test_it_all_replays_in_another_zone_and_nothing_is_listed_again(machine):
    machine.project.env["TZ"] = "UTC"
    done = machine.project.orca("replay", "--json")
    assert done.json["reproduced"] and "left out" not in done.err


@pytest.mark.docker
def test_a_strangers_run_has_no_cache(limits, machine, project, tmp_path):
    machine.project.orca(
        "export", machine.done.json["runId"], "--format", "bundle", "-o", tmp_path / "run.orca"
    )
    fill(project.home / USUAL[0])
    done = project.orca("replay", tmp_path / "run.orca", "--json", code=1)
    assert (
        f"can't cd to /run/orca/home/{USUAL[0]}"
        in str(project.trace(done.json["traceRunId"]).events) + done.err
    )


@pytest.mark.docker
def test_caches_are_where_their_variables_say_and_a_mount_brings_a_config(project, tmp_path):
    places = {"CARGO_HOME": "/registry", "PIP_CACHE_DIR": "", "npm_config_cache": "/_cacache"}
    for name, part in places.items():
        project.env[name] = str(tmp_path / (f"my {name}" if is_podman() else f"my, {name}: here"))
        fill(Path(project.env[name] + part))
    project.env |= {"GOPATH": str(tmp_path / "gopath"), "UV_CACHE_DIR": str(project.home)}
    fill(tmp_path / "gopath/pkg/mod")
    save(project.home, {".npmrc": "fund=false", "diary": "canary"})
    save(Path(project.env["CARGO_HOME"]), {"credentials.toml": "canary"})
    commands = [f'cd "${name}{part}" && {CHANGE}' for name, part in places.items()]
    commands += [
        f"cd ~/go/pkg/mod && {CHANGE}",
        f"cat ~/.npmrc; grep -Rl 'canar[y]' ~/ {project.home} \"$CARGO_HOME\"",
    ]
    _, outputs = run_commands(project, commands, "--mount", "~/.npmrc")
    assert [output.split() for output in outputs[:-1]] == [["exit", "0", "old", "old", "new", "new"]] * 4
    assert outputs[-1] == "exit 1\nfund=false"
    assert contents(Path(project.env["PIP_CACHE_DIR"])) == {"a/old": b"old\n", "b/old": b"old\n"}


@pytest.mark.docker
@pytest.mark.skipif(os.getuid() != 0, reason="mounting a file system needs root")
def test_where_no_overlay_can_be_mounted_the_run_goes_on_without_the_caches(project, tmp_path):
    fill(project.home / ".cache/pip")
    for name in ("lower", "upper", "work", "cache"):
        (tmp_path / name).mkdir()
    options = ",".join(f"{name}dir={tmp_path / name}" for name in ("lower", "upper", "work"))
    subprocess.run(["mount", "-t", "overlay", "-o", options, "overlay", tmp_path / "cache"], check=True)
    try:
        project.env |= {"ORCA_HOME": str(tmp_path / "cache")}  # an overlay cannot be another's upper layer
        done, outputs = run_commands(project, ["cd ~/.cache/pip && touch new && ls"])
    finally:
        subprocess.run(["umount", "--lazy", tmp_path / "cache"], check=True)
    assert outputs == ["exit 0\nnew"]
    assert "cannot mount an overlay" in done.err and f"--mount {project.home}/.cache/pip" in done.err


@pytest.mark.docker
@pytest.mark.heavy
def test_a_user_who_is_not_root_can_write_everywhere_and_is_left_with_no_scratch_folder():
    with unprivileged_project() as project:
        for place in USUAL:
            fill(project.home / place)
        commands = [f"cd ~/{place} && touch ../beside && {CHANGE}" for place in USUAL]
        for _ in range(2):
            assert all(output.startswith("exit 0") for output in run_commands(project, commands)[1])
        assert not list((project.home / ".cache/orca/scratch").iterdir())


@pytest.mark.docker
@pytest.mark.skipif(not shutil.which("mvn", path="/usr/bin"), reason="needs Debian's maven")
def test_debians_maven_runs_and_replays(project):
    project.write({"pom.xml": POM})
    _, outputs = run_commands(project, ["mvn -v", "mvn -B -o validate"])
    assert outputs[0].startswith("exit 0") and "Apache Maven" in outputs[0] and "BUILD SUCCESS" in outputs[1]
    project.replayed()


@pytest.mark.docker
@pytest.mark.skipif(not os.access("/etc", os.W_OK), reason="it installs a tool's config in /etc")
def test_any_install_has_what_it_links_to_in_etc_except_credentials(project):
    with tempfile.TemporaryDirectory(dir="/etc", prefix="orca-test-") as name:
        folder = Path(name)
        folder.chmod(0o755)
        save(folder, {"conf/deep/tool.conf": "colour = teal", "conf/db.conf": "password = canary"})
        save(folder, {"conf/mine.conf": "canary", "conf/site.key": "canary", "unlinked": "canary"})
        (folder / "conf/mine.conf").chmod(0o600)
        save(project.home, {"tool/bin/tool": "#!/bin/sh\ncat $(dirname $0)/../lib/conf/deep/tool.conf"})
        (project.home / "tool/lib").mkdir()
        for link, target in {"conf": folder / "conf", "all": "/etc", "users": "/etc/shadow"}.items():
            (project.home / "tool/lib" / link).symlink_to(target)
        project.on_path(project.home / "tool/bin")
        done, outputs = run_commands(project, ["tool", f"find {folder} /etc/shadow -type f 2>/dev/null"])
    assert outputs == ["exit 0\ncolour = teal", f"exit 1\n{folder}/conf/deep/tool.conf"]
    assert f"{folder}/conf/db.conf" in done.err


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        ("<server><password>hunter2</password></server>", True),
        ("<!-- <password>example</password> -->", False),
        ("<password>${env.REPO_PASSWORD}</password>", False),
        ("//registry.test/:_authToken=hunter2", True),
        ('{"apiKey": "hunter2"}', True),
        ("index-url = https://me:hunter2@pypi.test/simple", True),
        (f"# was {GITHUB_TOKEN}", True),
        ("# password = example\npassword =\nkeystore.type=pkcs12", False),
    ],
)
def test_a_config_that_holds_a_credential_is_told_from_one_that_mentions_it(text, secret):
    assert etc.holds_credential(text) == secret
