import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from orca.workspace.ignore import is_ignored, nest, rebase
from tests.workspace.helpers import git, repository, write

FILES = [
    "b",
    "ab",
    "a b",
    "c.x",
    "!",
    "]",
    "é",
    "a/b",
    "a/c.x",
    "a/a/b",
    "a/a/a/ab",
    "c/a/b",
    "c/b/a",
    "c/c.x/b",
]
PIECES = [
    "a",
    "b",
    "c",
    ".x",
    "/",
    "/",
    "*",
    "*",
    "/**/",
    "?",
    "[ab]",
    "[!a]",
    "[a-c]",
    "[]]",
    "[",
    "\\!",
    " ",
]
PIECES += ["[[:alpha:]]", "\\ ", "é"]
lines = st.tuples(
    st.sampled_from(["", "", "!", "**/", "#"]),
    st.lists(st.sampled_from(PIECES), min_size=1, max_size=4)
    .map("".join)
    .filter(lambda glob: "**" not in glob.replace("/**/", "/")),
    st.sampled_from(["", "", "/**", "\r"]),
).map("".join)
texts = st.lists(lines, max_size=5).map("\n".join)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return write(repository(tmp_path_factory.mktemp("ignores")), dict.fromkeys(FILES, ""))


def kept(rules, files):
    def ignored(path):
        names = path.encode().split(b"/")
        steps = [(b"/".join(names[:count]), count < len(names)) for count in range(1, len(names) + 1)]
        return any(
            is_ignored(tuple(r for r in rules if at.startswith(r[0])), at, folder) for at, folder in steps
        )

    return {path for path in files if not ignored(path)}


@settings(max_examples=120)
@given(outer=texts, inner=texts)
@example(outer="\ufeffb\r\n", inner="!b")
@example(outer="*\n!*/\n!b", inner="")
@example(outer="a/**\n!a/a/", inner="")
@example(outer="c/*\n!c/a", inner="/*/")
@example(outer="**/a/b", inner="")
def test_rules_mean_what_they_mean_to_git(project, outer, inner):
    write(project, {".gitignore": outer, "a/.gitignore": inner})
    expected = set(git(project, "ls-files", "-zo", "--exclude-standard").split("\0")) & set(FILES)
    outer, inner = outer.encode(), inner.encode()

    assert kept([(b"", outer), (b"a/", inner)], FILES) == expected
    assert kept([(b"", nest(outer, b"") + nest(inner, b"a/"))], FILES) == expected
    if not is_ignored(((b"", outer),), b"a", True):
        below = [path[2:] for path in FILES if path.startswith("a/")]
        seen = kept([(b"", rebase(outer, b"a/")), (b"", inner)], below)
        assert {f"a/{path}" for path in seen} == {path for path in expected if path.startswith("a/")}


def test_a_pattern_that_would_backtrack_for_ever_is_answered():
    assert not is_ignored(((b"", b"*a" * 60 + b"b"),), b"a" * 250, False)
