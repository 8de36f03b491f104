"""Small real projects at pinned versions. Each is fetched and installed once, and copied for each run."""

import fcntl
import hashlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from tests.support.agents import SYSTEM_PYTHON, cache_folder
from tests.support.installs import uv

PINS = Path(__file__).with_name("pins")
IGNORED = ".env\n__pycache__/\n.pytest_cache/\n.venv/\nnode_modules/\ntarget/\nCargo.lock\n/downloads/\n"
# Each serves the folder on a free port. The Rust projects use Python's.
PYTHON_SERVER = "python3 -u -m http.server --bind 127.0.0.1 0"
NODE_SERVER = """const server = require('http').createServer((request, response) =>
  require('fs').readFile('.' + request.url, (fault, data) => response.writeHead(fault ? 404 : 200).end()));
server.listen(0, '127.0.0.1', () => console.log(`Listening on http://127.0.0.1:${server.address().port}/`));
"""


@dataclass(frozen=True)
class Language:
    """How a language's projects are set up and used. Packages are installed from the ignored `downloads/`."""

    name: str
    programs: tuple[str, ...]
    dependencies: str
    """The folder that holds them."""
    failed: str
    """A pattern for the output of failing tests. Its group names one."""
    passed: str
    install: str
    use: str
    """A command that prints 42 once the package is installed, and fails before."""
    serve: str = PYTHON_SERVER


PYTHON = Language(
    "python",
    programs=("python3",),
    dependencies=".venv",
    failed=r"FAILED \S+::(\w+)",
    passed=r"(\d+ passed)",
    install=".venv/bin/python -m pip install --no-index --find-links downloads six",
    use=".venv/bin/python -c 'import six; print(six.byte2int(b\"*\"))'",
)
NODE = Language(
    "node",
    programs=("node", "npm"),
    dependencies="node_modules",
    failed=r"(not ok \d+|# fail +[1-9]\d*)",
    passed=r"# (pass +\d+)",
    install="npm install --offline ./downloads/ms-2.1.3.tgz",
    use="node -p \"require('ms')('42ms')\"",
    serve="node serve.js",
)
RUST = Language(
    "rust",
    programs=("cargo", "apt-get"),
    dependencies="target",
    failed=r"FAILED\. \d+ passed; (\d+ failed)",
    passed=r"ok\. (\d+ passed)",
    install="cargo add --offline --dev --path downloads/fnv-1.0.7",
    use="cargo run -q --offline --example hash",
)
RUST_EXAMPLE = """extern crate fnv;
use std::hash::Hasher;

fn main() {
    println!("{}", fnv::FnvHasher::with_key(42).finish());
}
"""


@dataclass(frozen=True)
class Source:
    """A project, and the bug that is put into it: `file` has `wrong` in place of `right`."""

    language: Language
    name: str
    version: str
    test: str
    file: str
    right: str
    wrong: str

    def copy_to(self, folder):
        """Fill a folder with the project, its dependencies and its bug."""
        shutil.copytree(self._built(), folder, symlinks=True, dirs_exist_ok=True)
        path = folder / self.file
        assert path.read_text().count(self.right) == 1 and self.wrong not in path.read_text()
        path.write_text(path.read_text().replace(self.right, self.wrong))

    def _built(self):
        recipe = b"".join(path.read_bytes() for path in (Path(__file__), *sorted(PINS.iterdir())))
        built = cache_folder() / f"corpus-{self.name}-{hashlib.sha256(recipe).hexdigest()[:12]}"
        with open(f"{built}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not built.exists():
                with tempfile.TemporaryDirectory(dir=built.parent) as draft:
                    _BUILDERS[self.language.name](self, Path(draft)).rename(built)
        return built


def _run(folder, *command):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{' '.join(map(str, command))} failed:\n{done.stdout}{done.stderr}")


def _prepared(folder):
    (folder / ".gitignore").write_text(IGNORED)
    (folder / "downloads").mkdir()
    return folder


def _unpacked(draft):
    shutil.unpack_archive(next(draft.glob("*gz")), draft / "source", filter="data")
    return _prepared(next((draft / "source").iterdir()))


def _python(source, draft):
    download = [sys.executable, "-m", "pip", "download", "--no-deps"]
    _run(draft, *download, "--no-binary", source.name, f"{source.name}=={source.version}")
    folder = _unpacked(draft)
    _run(folder / "downloads", *download, "six==1.16.0")
    (folder / ".python-version").unlink(missing_ok=True)
    venv = folder / ".venv"
    uv("venv", "--relocatable", "--python", SYSTEM_PYTHON, venv)
    uv("pip", "install", "--python", venv / "bin/python", "--compile-bytecode", "-r", PINS / "python.txt")
    return folder


def _node(source, draft):
    _run(draft, "npm", "pack", f"{source.name}@{source.version}")
    folder = _unpacked(draft)
    _run(folder / "downloads", "npm", "pack", "ms@2.1.3")
    # Its linters and coverage tools would be most of the cost of a run.
    package = json.loads((folder / "package.json").read_text())
    package["devDependencies"] = dict(pin.split("@") for pin in (PINS / "node.txt").read_text().split())
    package["scripts"] = {"test": "tape 'test/*.js'"}
    (folder / "package.json").write_text(json.dumps(package, indent=2) + "\n")
    (folder / ".npmrc").write_text("audit=false\nfund=false\nupdate-notifier=false\npackage-lock=false\n")
    (folder / "serve.js").write_text(NODE_SERVER)
    _run(folder, "npm", "install", "--ignore-scripts")
    return folder


def _rust(source, draft):
    """The crates are those of Debian 12, which packages their source unchanged."""
    _run(
        draft, "apt-get", "download", f"librust-{source.name}-dev={source.version}", "librust-fnv-dev=1.0.7-1"
    )
    for package in list(draft.glob("*.deb")):
        _run(draft, "dpkg-deb", "--extract", package, ".")
    crates = draft / "usr/share/cargo/registry"
    folder = _prepared(next(crates.glob(f"{source.name}-*")))
    (crates / "fnv-1.0.7").rename(folder / "downloads/fnv-1.0.7")
    (folder / "examples").mkdir(exist_ok=True)
    (folder / "examples/hash.rs").write_text(RUST_EXAMPLE)
    _run(folder, "sh", "-c", f"{source.test} --no-run")
    return folder


_BUILDERS = {"python": _python, "node": _node, "rust": _rust}


def give_toolchain(project, language):
    """Make a language's programs work for the project's user, whose HOME is empty."""
    for name in language.programs:
        if not shutil.which(name, path=project.env["PATH"]):
            project.on_path(Path(shutil.which(name)).parent)
    if language is RUST:
        project.env["RUSTUP_HOME"] = os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup"))


_PYTEST = "PYTHONPATH=src .venv/bin/python -m pytest -q"
_CARGO = "cargo test --offline"
FLASK = Source(
    PYTHON, "flask", "3.0.3", f"{_PYTEST} tests/test_config.py", "src/flask/config.py",
    "self[key] = getattr(obj, key)", "self[key] = str(getattr(obj, key)).upper()",
)  # fmt: skip
ITSDANGEROUS = Source(
    PYTHON, "itsdangerous", "2.2.0", f"{_PYTEST} tests/test_itsdangerous/test_encoding.py",
    "src/itsdangerous/encoding.py", "urlsafe_b64encode(string)", "urlsafe_b64encode(string[1:])",
)  # fmt: skip
SQLPARSE = Source(
    PYTHON, "sqlparse", "0.5.1", f"{_PYTEST} tests/test_split.py", "sqlparse/__init__.py",
    "str(stmt).strip()", "str(stmt).upper()",
)  # fmt: skip
# This tape gets one pattern. Given two, it may end the run after the first, before it has loaded the second.
MINIMIST = Source(
    NODE, "minimist", "1.2.8", "node_modules/.bin/tape 'test/{num,short}.js'", "index.js",
    "0x[0-9a-f]+", "0x[0-9]+",
)  # fmt: skip
STRINGIFY = Source(
    NODE, "fast-json-stable-stringify", "2.1.0", "npm test", "index.js",
    ".sort(cmp && cmp(node))", ".reverse()",
)  # fmt: skip
STRSIM = Source(
    RUST, "strsim", "0.10.0-1", f"{_CARGO} --test lib", "src/lib.rs", "{ count += 1 }", "{ count += 2 }"
)
SHLEX = Source(
    RUST, "shlex", "1.1.0-1", f"{_CARGO} --lib", "src/lib.rs", "in_str.len() == 0", "in_str.len() == 1"
)
