"""Run the main job and the containment suite on other engines: [ENGINE...] [-- PYTEST ARGUMENTS].

Each engine and its tests run in new namespaces with only loopback, where the machine's own engine cannot
be seen. A rootless engine and its tests run under a uid that has no passwd entry. Needs root, on Debian.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.engines.daemons import ENGINES, docker_prefix, podman_prefix
from tests.runtime.second_engine import answers
from tests.support import agents
from tests.support.base_image import saved_base
from tests.support.installs import CHECKOUT, SPARE_UID, uv

TESTS = [
    *("tests/engines", "tests/runtime/test_containment.py", "tests/runtime/test_container.py"),
    *("tests/runtime/test_own_machine.py", "-k", "not (runsc or maven or not_root)"),
]
ISOLATE = ["unshare", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-ec"]
HIDE = """
for folder in /run /var/lib /dev/shm; do mount -t tmpfs none $folder; done
ip link set lo up
"$@"
exit  # so that this shell stays as PID 1 and reaps the engine's orphans
"""


def main(words):
    end = words.index("--") if "--" in words else len(words)
    names, tests = words[:end] or ENGINES, words[end + 1 :] or TESTS
    if os.getuid() != 0 or set(names) - set(ENGINES):
        return f"{__doc__}The engines are {', '.join(ENGINES)}."
    for install in (docker_prefix, podman_prefix, agents.claude_bin, saved_base):
        install()
    command = [*ISOLATE, HIDE, "sh", shared_python(), "-m", "tests.engines", "--inside"]
    codes = {name: subprocess.run([*command, name, *tests], cwd=CHECKOUT).returncode for name in names}
    for name, code in codes.items():
        print(f"{name}: {'FAILED' if code else 'passed'}")
    return int(any(codes.values()))


def shared_python():
    """A Python with orca and pytest that any user can run, which the checkout's need not be."""
    venv = CHECKOUT / ".venv/engines"
    uv("venv", "--allow-existing", "--python", agents.SYSTEM_PYTHON, venv)
    wanted = ["-e", CHECKOUT, "hypothesis", "pytest-asyncio", "pytest-timeout", "pytest-xdist"]
    uv("pip", "install", "--python", venv, "-c", CHECKOUT / "requirements-dev.txt", *wanted)
    return venv / "bin/python"


def inside(name, *tests):
    with tempfile.TemporaryDirectory(prefix="orca-engine-") as temporary:
        folder = Path(temporary)
        daemon = ENGINES[name](folder)
        uid = SPARE_UID if name.endswith("rootless") else 0
        subprocess.run(["chown", "-hR", f"{uid}:{uid}", folder], check=True)
        user = {"user": uid, "group": uid, "extra_groups": []}
        address = f"unix://{daemon.socket}"
        env = {"HOME": folder, "XDG_RUNTIME_DIR": folder, "PATH": "/usr/bin:/bin", "LANG": "C.UTF-8"}
        with open(folder / "log", "wb") as log:
            process = subprocess.Popen(daemon.command, env=env | daemon.env, stdout=log, stderr=log, **user)
        try:
            if not answers(address, process):
                return f"{name} does not start here: {(folder / 'log').read_text()[-1000:]}"
            env |= {
                "DOCKER_HOST": address,
                "ORCA_REQUIRE_ENGINE": "1",
                "ORCA_TEST_CACHE": agents.cache_folder(),
            }
            options = ["-q", "-m", "docker", "-p", "no:cacheprovider", "--basetemp", folder / "tests"]
            print(f"== {name}", flush=True)
            return subprocess.run(
                [sys.executable, "-m", "pytest", *options, *tests], env=env, **user
            ).returncode
        finally:
            process.terminate()
            process.wait()
            mounted = [line.split()[1] for line in Path("/proc/self/mounts").read_text().splitlines()]
            for point in reversed([point for point in mounted if point.startswith(f"{folder}/")]):
                subprocess.run(["umount", "--lazy", point])


if __name__ == "__main__":
    sys.exit(inside(*sys.argv[2:]) if sys.argv[1:2] == ["--inside"] else main(sys.argv[1:]))
