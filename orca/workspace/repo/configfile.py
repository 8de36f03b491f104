"""Parses one git config file, and says which settings are harmless. No I/O.

libgit2 is not used here, because it would follow a hostile file's `include.path` to any file on the host.
"""

import re
from collections.abc import Container

Settings = dict[str, list[str]]
"""The values of each name. Sections and keys are in lower case, as git compares them."""

_MAX_CONFIG = 1 << 20
_ITEM = re.compile(
    r"""\s+|[#;].*
    |\[(?P<section>[A-Za-z0-9.-]+)(?:[ \t]+"(?P<subsection>(?:[^"\\\n]|\\.)*+)")?\]
    |(?P<key>[A-Za-z][A-Za-z0-9-]*)[ \t]*
     (?:=[ \t]*(?P<value>(?:[^"\\\n\#;]|\\[\n"\\ntb]|"(?:[^"\\\n]|\\[\n"\\ntb])*+")*+))?(?=[\n\#;]|\Z)""",
    re.VERBOSE | re.ASCII,
)
_ESCAPES = {"\\\n": "", '\\"': '"', "\\\\": "\\", "\\n": "\n", "\\t": "\t", "\\b": "\b", '"': ""}

_FLAG = r"(?i:true|false|yes|no|on|off|0|1)"
_HOST = r"(\w[\w.-]*@)?\w[\w.-]*"
# A local path is not harmless: a push runs the hooks of the repository there.
_URL = rf"(https?|ssh|git)://{_HOST}(:\d+)?/[\w.~/%+@-]*|{_HOST}:(?!//)[\w.~/][\w.~/%+@-]*"
_NAME = r"[^\0-\x1f]+"
_LANDED = {
    rf"branch\.{_NAME}\.merge": r"refs/[^\0- ]+",
    rf"branch\.{_NAME}\.rebase": rf"{_FLAG}|merges",
    rf"branch\.{_NAME}\.description": r"[^\0-\x08\x0b-\x1f]*",
    rf"(remote|submodule)\.{_NAME}\.url": _URL,
    rf"remote\.{_NAME}\.fetch": r"\+?refs/[^\0- :]+:refs/remotes/[^\0- :]+",
    rf"remote\.{_NAME}\.tagopt": r"--(no-)?tags",
    rf"submodule\.{_NAME}\.active": _FLAG,
    r"core\.sparsecheckout(cone)?|index\.sparse|extensions\.worktreeconfig": _FLAG,
}
_IN_NEW_REPOSITORY = {
    r"core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|precomposeunicode|symlinks"
    r"|autocrlf|safecrlf|eol|quotepath)|extensions\.(objectformat|refstorage|relativeworktrees)|gc\.auto"
    r"|pull\.(rebase|ff)|push\.(default|autosetupremote)|(commit|tag)\.gpgsign": r"\w+",
    rf"remote\.{_NAME}\.promisor": _FLAG,
    rf"user\.(name|email)|init\.defaultbranch|submodule\.active|remote\.{_NAME}\.partialclonefilter": _NAME,
}


def parse_config(data: bytes) -> Settings:
    """The settings in a config file. Includes are not followed. Raises `ValueError` if it is malformed."""
    text = data.decode("utf-8-sig", "surrogateescape").replace("\r\n", "\n")
    settings: Settings = {}
    section, position = "", 0
    while position < len(text):
        if len(text) > _MAX_CONFIG or (item := _ITEM.match(text, position)) is None:
            raise ValueError("it is malformed or too large")
        if item["section"]:
            section = item["section"].lower()
            if item["subsection"] is not None:
                section += "." + re.sub(r"\\(.)", r"\1", item["subsection"])
        elif item["key"]:
            raw = "true" if item["value"] is None else item["value"].rstrip(" \t")
            value = re.sub(r'(?s)\\.|"', lambda found: _ESCAPES[found[0]], raw)
            settings.setdefault(f"{section}.{item['key'].lower()}", []).append(value)
        position = item.end()
    return settings


def is_harmless(name: str, values: list[str], remotes: Container[str], *, is_new: bool = False) -> bool:
    """Whether a setting is plain data that cannot make git run a program.

    `remotes` are the configured remotes. A repository that `is_new` may also have its basic settings.
    """
    if re.fullmatch(rf"branch\.{_NAME}\.remote", name):
        return all(value == "." or value in remotes for value in values)  # Git takes any other for a path.
    rules = _LANDED | _IN_NEW_REPOSITORY if is_new else _LANDED
    pattern = next((values for names, values in rules.items() if re.fullmatch(names, name)), None)
    return pattern is not None and all(len(each) < 4096 and re.fullmatch(pattern, each) for each in values)


def remote_names(settings: Settings) -> set[str]:
    """The remotes that have a URL."""
    return {found[1] for name in settings if (found := re.fullmatch(r"(?s)remote\.(.+)\.url", name))}
