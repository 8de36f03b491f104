"""Filters the files of an unfinished rebase, am or bisect, so that continuing runs nothing new. No I/O."""

import os
import re

from orca.workspace.repo.gitdir import OPERATION, UNREADABLE, Files, is_ref_name

_STEP = re.compile(
    rb"[ \t]*(#.*|(p|pick|r|reword|e|edit|s|squash|f|fixup|b|break|d|drop|l|label|t|reset|m|merge"
    rb"|u|update-ref|noop|revert)([ \t].*)?)?\n?"
)
_STRATEGY = rb"(ort|recursive|resolve|octopus|ours|subtree)"
_QUOTED = rb"'([^']|'\\[!']')*+'"
_APPLY_OPTION = (
    rb"--ignore-(whitespace|space-change)|--reject|--whitespace=[a-z-]+|-[Cp]\d+|--(in|ex)clude=[^']*"
)
_SEQUENCER_OPTION = (
    rb"(?!strategy |gpg-sign )[a-z-]+ = [^\\\n]*|strategy = " + _STRATEGY + rb"|gpg-sign = \w*"
)
# Git passes these files to a shell or uses them as a program's name or options. The rest are plain data.
_ALLOWED = {
    b"strategy": _STRATEGY + rb"\s*",
    b"gpg_sign_opt": rb"(-S[\w@.]*)?\s*",
    b"apply-opt": rb"(\s*'(%s)')*\s*" % _APPLY_OPTION,
    b"author-script": rb"(GIT_AUTHOR_(NAME|EMAIL|DATE)=%s\n?)*" % _QUOTED,
    b"opts": rb"\[options\]\n(\t(%s)\n)*" % _SEQUENCER_OPTION,
    b"BISECT_NAMES": rb"(\s*%s)*\s*" % _QUOTED,
    b"BISECT_TERMS": rb"[\w\n-]*",
    b"BISECT_START": rb"[^-].*\n?",
}
_PATTERNS = {name: re.compile(pattern) for name, pattern in _ALLOWED.items()}
_MAX_CHECKED = 1 << 16


def operation_files(files: Files) -> Files:
    """Those of a worktree's files that describe an unfinished operation."""
    return {name: data for name, data in files.items() if OPERATION.fullmatch(name) and name[-5:] != b".lock"}


def without_programs(files: Files, trusted: Files) -> tuple[Files, list[str]]:
    """An operation's files without whatever could run a program, and a description of each part removed.

    What the `trusted` files have too is the user's own, and stays.
    """
    own_steps = {line for name, data in trusted.items() if _is_todo(name) for line in data.split(b"\n")}
    safe, removed = {}, []
    for name, data in files.items():
        if _is_todo(name) and data != UNREADABLE:
            lines = re.findall(rb".*\n|.+", data)
            unsafe = {
                each for each in lines if not _STEP.fullmatch(each) and each.rstrip(b"\n") not in own_steps
            }
            safe[name] = b"".join(line for line in lines if line not in unsafe)
            if not name.endswith(b".backup"):
                removed += [f"the step `{os.fsdecode(line.strip()[:200])}`" for line in sorted(unsafe)]
        elif data == trusted.get(name) or _is_data(name, data):
            safe[name] = data
        else:
            removed.append(f"the file {os.fsdecode(name)}")
    return safe, removed


def _is_todo(name: bytes) -> bool:
    return b"todo" in os.path.basename(name).lower()


def _is_data(name: bytes, data: bytes) -> bool:
    if name.startswith(b"refs/"):
        return is_ref_name(name) and re.fullmatch(rb"[0-9a-f]{40}\n?", data) is not None
    # On a file system that ignores case, `Strategy` would be read as `strategy`.
    if data == UNREADABLE or not re.fullmatch(rb"[A-Z_]+|[a-z-]+/[a-z0-9_.-]+", name):
        return False
    pattern = _PATTERNS.get(os.path.basename(name))
    return pattern is None or (len(data) < _MAX_CHECKED and pattern.fullmatch(data) is not None)
