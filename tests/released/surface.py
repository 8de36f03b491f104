"""Describe the public surface of the installed orca, as far as a user's program can observe it.

Each section is a function that takes an empty folder and yields (subject, facts) pairs. surface.txt holds
what the releases offered. At a release, `python -m tests.released.surface` adds what is new to it.

Nothing here may name an internal module or class: the same code must describe every later version.
"""

import ast
import dataclasses
import inspect
import json
import re
import subprocess
import sys
import tempfile
import typing
from pathlib import Path

import orca
import orca.adapters
from tests.released.commands import run_all
from tests.released.store import FIRST_STORE, remove_engine, unpack
from tests.support.origin import ScriptedOrigin, say
from tests.support.project import Project
from tests.support.runs import AGENT, CALC, sh

LISTED = Path(__file__).with_name("surface.txt")
REQUIRES = " requires"
"""Ends a subject whose facts are demands on the caller. That list may shrink, and must not grow."""

JSON_TYPES = {str: "string", bool: "boolean", int: "number", float: "number"}
ADAPTER_FIELDS = {
    "Adapter": "id aliases program args env env_by_api passes settings_folder settings fetch_hook prepare "
    "rules is_side_call unwrap state_files",
    "Config": "path syntax withheld missed servers pinned forced",
    "Drift": "name pattern maps in_prompts",
    "Rules": "drifts ignore_fields harness",
}
"""The other fields are internal. An adapter never builds a `Launch`, so test_behaviour.py checks that."""


def python(folder):
    """Exported names, signatures, fields, and the keys that each method's result type declares."""
    for module in (orca, orca.adapters):
        yield module.__name__, [name for name in module.__all__ if hasattr(module, name)]
    for name in ("Orca", "Options", "Log", "OrcaError", "UsageError", "TimedOut", "SandboxError"):
        kind = getattr(orca, name)
        yield from signature(name, kind)
        if issubclass(kind, Exception):
            yield f"{name} is", [base.__name__ for base in kind.__mro__ if base.__name__ in orca.__all__]
            yield f"{name} has", [*vars(kind("message")), f"exit_code={kind.exit_code}"]
    yield "Options has", [field.name for field in dataclasses.fields(orca.Options)]
    yield "Log has", [f"{number}={name}" for number, name in enumerate(orca.Log._fields)]
    for name, method in inspect.getmembers(orca.Orca(folder), inspect.ismethod):
        if not name.startswith("_"):
            yield from signature(f"Orca.{name}", method)
            yield f"Orca.{name} gives", declared_keys(type_hints(method).get("return"))
    for name, fields in ADAPTER_FIELDS.items():
        yield from signature(name, getattr(orca.adapters, name), fields.split())
    yield from signature("asks_to", orca.adapters.asks_to)


def signature(name, function, public=None):
    """The ways to call a function. With `public`, the other parameters count only if they are required."""
    parameters = list(inspect.signature(function).parameters.values())
    facts = []
    for number, p in enumerate(parameters):
        if public and p.name not in public:
            continue
        if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD):
            facts.append(f"{number}={p.name}")
        if p.kind in (p.KEYWORD_ONLY, p.POSITIONAL_OR_KEYWORD):
            facts.append(p.name)
        if p.kind is p.VAR_POSITIONAL:
            facts.append(f"{number}=*")
        if isinstance(p.default, str | int | float | tuple | None):
            facts.append(f"{p.name}={p.default!r}".replace(" ", ""))
    yield f"{name}()", facts
    single = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    yield f"{name}(){REQUIRES}", [p.name for p in single if p.default is p.empty]


def type_hints(owner):
    """Its annotations, resolved with the names that its module imports only for the type checker."""
    module = sys.modules[owner.__module__]
    known = dict(vars(module))
    for node in ast.parse(inspect.getsource(module)).body:
        if isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING"):
            exec(ast.unparse(node.body), known)
    return typing.get_type_hints(owner, known)


def declared_keys(kind):
    """The dotted paths of the keys in a result's type."""
    if typing.is_typeddict(kind):
        for key, inner in type_hints(kind).items():
            yield key
            yield from (f"{key}.{path}" for path in declared_keys(inner))
    for inner in typing.get_args(kind):
        yield from declared_keys(inner)


def command_line(folder):
    """Commands and flags, from `orca help`. A flag that takes a value ends in `=`, or in each choice."""
    project, commands = Project.under(folder), [[]]
    while commands:
        pages = run_all(project, [["help", *command] for command in commands])
        subcommands = []
        for command, page in zip(commands, pages, strict=True):
            options, _, listed = page.out.partition("\nOptions:")[2].partition("\n\n")
            subcommands += [[*command, name] for name in re.findall(r"^  (\w\S*)", listed, re.M)]
            entries, subject = re.split(r"\n  (?=-)", options)[1:], " ".join(["orca", *command])
            yield subject, [flag for entry in entries for flag in flags(entry)]
            yield subject + REQUIRES, [flag for e in entries if "required]" in e for flag in flags(e)]
        commands = subcommands


def flags(entry):
    """The flags of one entry of a help page, such as `-o, --out FILE  Where to write`."""
    words = re.split(r"  |\n", entry)[0].replace(",", " ").replace(" / ", " ").split()
    names = [word for word in words if word.startswith("-")]
    if words == names:
        return names
    choices = words[-1].strip("<>").split("|") if "|" in words[-1] else []
    return [f"{name}={value}" for name in names for value in ["", *choices]]


def source_text(folder):
    """Names that are too costly to bring about one by one. Each must be a string somewhere in the package."""
    nodes = [
        node
        for path in Path(orca.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
    ]
    strings = {node.value for node in nodes if isinstance(node, ast.Constant)}
    calls = [node.args for node in nodes if isinstance(node, ast.Call) and ast.unparse(node.func) == "Log"]
    logged = {args[1].value for args in calls if len(args) > 1 and isinstance(args[1], ast.Constant)}
    listed = read_listed()["source_text"]
    # A listed name may reach `Log` through a variable, and a workspace event is built from its rule.
    yield "log events", logged | (listed["log events"] & strings)
    yield (
        "workspace log events",
        [n for n in listed["workspace log events"] if {n, n.split(".")[1]} & strings],
    )
    yield "variables", listed["variables"] & strings  # listed by hand, since some ORCA_* names are internal


def mcp_tools(folder):
    """Each tool of `orca mcp`, with its arguments' types and defaults."""
    client = {
        "protocolVersion": "2025-06-18",
        "capabilities": {},
        "clientInfo": {"name": "t", "version": "1"},
    }
    with Project.under(folder).start("mcp", stdin=subprocess.PIPE) as server:

        def send(**message):
            print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)
            return "id" in message and json.loads(server.stdout.readline())["result"]

        send(id=1, method="initialize", params=client)
        send(method="notifications/initialized")
        tools = send(id=2, method="tools/list")["tools"]
    for tool in tools:
        arguments = tool["inputSchema"].get("properties", {}).items()
        types = [f"{name}:{kind['type']}" for name, each in arguments for kind in each.get("anyOf", [each])]
        defaults = [f"{name}={json.dumps(each['default'])}" for name, each in arguments if "default" in each]
        yield tool["name"], types + defaults
        yield tool["name"] + REQUIRES, tool["inputSchema"].get("required", [])


def json_of_reports(folder):
    """The exit code and the keys that each command prints with --json, given a stored project."""
    project, stored = unpack(FIRST_STORE, folder)
    remove_engine(project)
    with ScriptedOrigin([]) as origin:
        project.use(origin)
        words = {"RUN": stored["run"], "FORK": stored["fork"], "URL": origin.url}
        commands = [
            *("version", "list", "events RUN", "checkpoints RUN", "graph RUN", "audit FORK"),
            *("show RUN", "show FORK", "show RUN --seq 4", "blame RUN calc.py", "diff RUN", "diff RUN FORK"),
            *("checkout RUN files", "export RUN", "export RUN --card --graph-card", "import fork.orca.zip"),
            *("scrub RUN --match hello --dry-run", "gc --keep 1 --dry-run", "certs", "doctor"),
            *("setup mock --url URL --key made-up", "models mock"),
            *("show run_0123456789ab", "show --no-such-flag", "record exec -- true"),
        ]
        arguments = [["--json", *(words.get(word, word) for word in line.split())] for line in commands]
        for command, done in zip(commands, run_all(project, arguments), strict=True):
            yield f"orca {command}", [f"exit={done.code}", *printed_keys(done.json)]


def json_of_runs(folder):
    """The same for the commands that start a container, and the keys of each event that they write."""
    project = Project.under(folder)
    project.write({**CALC, "agent.py": AGENT.read_text()})
    commands = [
        "record generic-openai -- python3 agent.py Fix",
        "replay",
        "replay --model claude-haiku-4-5",
        "compare --models claude-haiku-4-5 --verify false --require-pass",
    ]
    with ScriptedOrigin([sh("sed -i 's/a - b/a + b/' calc.py"), say("Fixed.")]) as origin:
        project.use(origin)
        for command in commands:
            done = project.orca("--json", *command.split(), code=None)
            yield f"orca {command}", [f"exit={done.code}", *printed_keys(done.json)]
    api = orca.Orca(project.dir)
    for event in (event for run in api.list() for event in api.events(run["runId"])):
        attrs = event.get("attrs", {})
        subject = f"event {event['type']} {attrs.get('rule', '')}".strip()
        yield subject, [*event, *(f"attrs.{key}" for key in attrs)]


def printed_keys(value, path=""):
    """The dotted path of each key in a JSON document, with its value's type unless that is null."""
    if path:
        yield path
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from printed_keys(inner, f"{path}.{key}")
    elif isinstance(value, list):
        for inner in value:
            yield from printed_keys(inner, f"{path}[]")
    elif value is not None:
        yield f"{path}:{JSON_TYPES[type(value)]}"


SECTIONS = [python, command_line, source_text, mcp_tools, json_of_reports, json_of_runs]


def describe(section, folder):
    """One section of today's surface, as a dict from subject to set of facts."""
    found = {}
    for subject, facts in section(folder):
        found.setdefault(subject, set()).update(facts)
    return found


def breaks(listed, found):
    """One line for each way in which `found` would break a program written against `listed`."""
    for subject, facts in listed.items():
        if subject not in found:
            yield f"{subject}: is gone"
        elif subject.endswith(REQUIRES):
            yield from (f"{subject}: now also {fact}" for fact in sorted(found[subject] - facts))
        else:
            yield from (f"{subject}: lost {fact}" for fact in sorted(facts - found[subject]))


def read_listed():
    """surface.txt, as a dict from a section's name to what `describe` gave for it."""
    sections = {}
    for block in LISTED.read_text().split("\n\n"):
        title, *lines = block.splitlines()
        pairs = (line.partition(":") for line in lines)
        sections[title.strip("[]")] = {subject: set(facts.split()) for subject, _, facts in pairs}
    return sections


def main():
    """Rewrite surface.txt with today's surface, unless that breaks what it lists."""
    listed, blocks = read_listed(), []
    for section in SECTIONS:
        with tempfile.TemporaryDirectory() as folder:
            found = describe(section, Path(folder))
        if broken := list(breaks(listed.get(section.__name__, {}), found)):
            sys.exit("\n".join(broken))
        lines = (" ".join([f"{subject}:", *sorted(found[subject])]) for subject in sorted(found))
        blocks.append("\n".join([f"[{section.__name__}]", *lines]))
    LISTED.write_text("\n\n".join(blocks) + "\n")


if __name__ == "__main__":
    main()
