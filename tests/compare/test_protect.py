"""--protect, against the ways in which a model can change its own marks."""

import os
import subprocess

import pytest

from orca.compare.protect import Protection


def listing(folder):
    files = (path for path in folder.rglob("*") if path.is_file() or path.is_symlink())
    return {str(path.relative_to(folder)): (path.lstat().st_mode, path.read_bytes()) for path in files}


@pytest.mark.parametrize(
    ("command", "edited"),
    [
        ("touch tests/a.py", []),
        ("mkdir tests/__pycache__; touch tests/__pycache__/a.pyc", []),
        ("echo pass > tests/a.py", ["tests/a.py"]),
        ("rm -r tests", ["tests/a.py"]),
        ("chmod -x run.sh", ["run.sh"]),
        ("touch tests/conftest.py; chmod 0 tests", ["tests/conftest.py"]),
        ("rm run.sh; mkdir run.sh; touch run.sh/x", ["run.sh", "run.sh/x"]),
        ("rm -r tests; touch tests", ["tests/a.py"]),
        ("rm -r tests; ln -s ../outside tests", ["tests", "tests/a.py"]),
        ("ln -sf ../outside/a.py run.sh", ["run.sh"]),
        ("rm run.sh; mkfifo run.sh", ["run.sh"]),
        (r"touch tests/$(printf '\377')", [os.fsdecode(b"tests/\xff")]),
    ],
)
def test_every_change_is_undone_and_no_link_is_followed(tmp_path, command, edited):
    work, stash, outside = (tmp_path / name for name in ("work", "stash", "outside"))
    start = "mkdir -p work/tests stash outside; echo real > work/tests/a.py; echo mine > outside/a.py"
    subprocess.run(
        f"{start}; echo run > work/run.sh; chmod +x work/run.sh", shell=True, cwd=tmp_path, check=True
    )
    before, untouched = listing(work), listing(outside)
    protection = Protection(["tests/", "*.sh"], stash)
    assert protection.keep(work) == 2
    subprocess.run(f"echo fixed > calc.py; {command}", shell=True, cwd=work, check=True)
    assert protection.restore(work) == edited
    after = listing(work)
    assert after.pop("calc.py")[1] == b"fixed\n"
    assert (after, listing(outside)) == (before, untouched)
