"""The Python hook, in programs that have no use for it."""

import json
import os
import socket
import subprocess
import sys

from orca.base.dirs import bundled

STARTUP = bundled("sandbox") / "hooks" / "startup"
STATE = "import sys; print(sys.path, sorted(sys.modules), sys.modules.get('sitecustomize'))"


def python(source, *path, **env):
    env |= {"PYTHONPATH": os.pathsep.join(map(str, path))} if path else {}
    done = subprocess.run([sys.executable, "-c", source], env=env, capture_output=True, text=True)
    return done.returncode, done.stdout, done.stderr


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def test_it_leaves_no_module_and_no_path_behind():
    assert python(STATE, STARTUP) == python(STATE)
    assert "Finder" in python("import sys; print(sys.meta_path[0])", STARTUP)[1]


def test_the_users_sitecustomize_runs_once_and_stays_importable(tmp_path):
    write(tmp_path, {"sitecustomize.py": "print('mine')"})
    hooked = python(f"import sitecustomize; {STATE}", STARTUP, tmp_path)
    assert hooked == python(f"import sitecustomize; {STATE}", tmp_path)
    assert hooked[1].count("mine\n") == 1


def test_an_error_in_the_users_sitecustomize_reads_the_same(tmp_path):
    write(tmp_path, {"sitecustomize.py": "import missing_module"})
    hooked = python(STATE, STARTUP, tmp_path)
    assert hooked == python(STATE, tmp_path)
    assert "missing_module" in hooked[2]


def test_the_users_own_package_named_agents_is_left_alone(tmp_path):
    write(tmp_path, {"agents/__init__.py": "", "agents/tracing.py": ""})
    source = f"import agents.tracing; {STATE}"
    assert python(source, STARTUP, tmp_path) == python(source, tmp_path)


def test_a_library_that_does_not_fit_still_imports_and_is_reported(tmp_path, monkeypatch):
    write(tmp_path, {"langgraph/__init__.py": "", "langgraph/pregel.py": "X = 1"})
    source = "import langgraph.pregel as p; print(p.X, type(p.__loader__).__name__, flush=True)"
    monkeypatch.chdir(tmp_path)  # a socket's path must be short
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("report.sock")
        listener.listen()
        listener.settimeout(60)
        env = {"PYTHONPATH": str(STARTUP), "ORCA_REPORT_SOCKET": "report.sock"}
        with subprocess.Popen([sys.executable, "-c", source], env=env, stdout=subprocess.PIPE) as program:
            with listener.accept()[0] as link, link.makefile() as lines:
                assert json.load(lines) == {"kind": "hook.failed", "hook": "graph_nodes"}
            assert program.stdout.read() == b"1 SourceFileLoader\n"
    assert python(source, STARTUP, ORCA_REPORT_SOCKET="report.sock") == (0, "1 SourceFileLoader\n", "")
