"""Which of a project's source files a command loads without naming them as its script."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from orca.audit.activity import Activity
from orca.audit.commands import Command

_JAVASCRIPT = (".js", ".mjs", ".cjs", ".ts", ".mts", ".jsx", ".tsx")
_SOURCES = (
    *_JAVASCRIPT,
    ".py",
    ".rb",
    ".pl",
    ".pm",
    ".t",
    ".php",
    ".lua",
    ".rs",
    ".go",
    ".java",
    ".c",
    ".cc",
    ".cpp",
)
_TEST_RUNNERS = {
    **dict.fromkeys(("pytest", "py.test", "unittest", "nose2", "tox"), (".py",)),
    **dict.fromkeys(("node --test", "jest", "vitest", "mocha", "tape", "ava", "tap"), _JAVASCRIPT),
    **dict.fromkeys(("rspec", "rake"), (".rb",)),
    "prove": (".t",),
    "phpunit": (".php",),
}
_BUILDERS = {"cargo": (".rs",), "go": (".go",)}
_COMPILERS = frozenset(("cc", "gcc", "g++", "c++", "clang", "rustc", "javac", "java"))
_TEST = re.compile(
    r"(?:^|/)(?:tests?|specs?|__tests__|t)/|(?:^|/)(?:tests?[_.-]|conftest\.)[^/]*$"
    r"|(?:[_.-](?:tests?|spec)|[a-z]Tests?)\.\w+$"
)
_IMPORT = re.compile(r"\b(?:import|from|require(?:_relative|_once)?|include|use|mod|load)\b[^\n;]{1,200}")
_PACKAGE_FILES = ("__init__", "__main__", "index", "mod")


def is_source(path: str) -> bool:
    """Whether a file is a program's source, in a language other than the shell's."""
    return path.endswith(_SOURCES)


def is_test(path: str) -> bool:
    """Whether a file is a test, or supports one, going by its path."""
    return bool(_TEST.search(path)) and (is_source(path) or path.endswith((".sh", ".bats")))


class LoadedFiles:
    """The answers are guesses from names. They err on the side of too many files."""

    def __init__(self, run: Activity) -> None:
        self._run = run
        self._modules: dict[int, dict[str, list[str]]] = {}

    def by(self, command: Command) -> Iterator[tuple[str, bool]]:
        """The files that a test runner, a compiler or an installer loads, and whether it names each."""
        name = command.name
        if name in _TEST_RUNNERS or name in _BUILDERS or name in _COMPILERS:
            named = [self._run.place(word.partition("::")[0], command.cwd) for word in command.operands]
            yield from ((path, True) for path in named if is_source(path))
            if name in _TEST_RUNNERS:
                tests = [
                    path
                    for path in self._names(command)
                    if path.endswith(_TEST_RUNNERS[name]) and is_test(path)
                ]
                chosen = [path for path in tests if any(f"{path}/".startswith(f"{each}/") for each in named)]
                yield from ((path, False) for path in chosen or tests)
                yield from ((path, False) for path in self._names(command) if path.endswith("conftest.py"))
            elif name in _BUILDERS and {"build", "test", "run", "install"} & set(command.operands):
                yield from ((path, False) for path in self._names(command) if path.endswith(_BUILDERS[name]))
        elif name in ("pip", "uv", "build") and {"install", "wheel", "sync", "build"} & set(command.operands):
            for folder in command.operands:
                yield self._run.place(posixpath.join(folder.partition("[")[0], "setup.py"), command.cwd), True
        if command.launch and command.launch.module:
            module = command.launch.module.rpartition(".")[2]
            yield from ((path, False) for path in self.imported(f"import {module}", ".py", command))

    def imported(self, text: str, file: str, command: Command) -> Iterator[str]:
        """The project's files that code imports. Those of another language are left out."""
        suffix = posixpath.splitext(f"x{file}")[1]
        kin = _JAVASCRIPT if suffix in _JAVASCRIPT else (suffix, ".pm") if suffix in _SOURCES else _SOURCES
        modules = self._by_module(self._names(command))
        words = (word for line in _IMPORT.findall(text) for word in re.findall(r"[\w-]+", line))
        for word in dict.fromkeys(words):
            yield from (path for path in modules.get(word, ()) if path.endswith(kin))

    def _names(self, command: Command) -> Sequence[str]:
        files = self._run.files
        return files.names(files.after(command.seq))

    def _by_module(self, names: Sequence[str]) -> dict[str, list[str]]:
        if id(names) not in self._modules:  # `Files` gives one list for each snapshot
            modules = self._modules[id(names)] = defaultdict(list)
            for path in filter(is_source, names):
                folder, stem = posixpath.split(posixpath.splitext(path)[0])
                modules[stem].append(path)
                if stem in _PACKAGE_FILES:
                    modules[posixpath.basename(folder)].append(path)
        return self._modules[id(names)]
