"""The page: its data, style and script in one file, under a policy that allows those and nothing else."""

import base64
import json
from hashlib import sha256
from importlib.resources import files
from string import Template
from typing import Any, NamedTuple

_STYLES = ("base", "frame", "events", "views")
# They become one module, so each file sees the names of the others. `main` starts the page.
_SCRIPTS = (
    "dom", "state", "diff", "parts", "detail", "header", "overview",
    "timeline", "conversation", "divergences", "changes", "graph", "usage", "forks", "main",
)  # fmt: skip


class Page(NamedTuple):
    """`policy` is the Content-Security-Policy that `html` also declares."""

    html: bytes
    policy: str


def render(document: dict[str, Any]) -> Page:
    """The page of a `document`."""
    style = "\n".join(_asset(f"{name}.css") for name in _STYLES)
    script = "\n".join(_asset(f"{name}.js") for name in _SCRIPTS)
    policy = (
        f"default-src 'none'; script-src {_hash(script)}; style-src {_hash(style)}; base-uri 'none'; "
        "form-action 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
    )
    # With no "<" in it, the data can neither end its element nor open a comment.
    data = json.dumps(document, separators=(",", ":")).replace("<", "\\u003c")
    html = Template(_asset("page.html")).substitute(policy=policy, style=style, script=script, data=data)
    return Page(html.encode(), policy)


def _asset(name: str) -> str:
    return (files("orca.report.viewer") / "assets" / name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(sha256(text.encode()).digest()).decode()}'"
