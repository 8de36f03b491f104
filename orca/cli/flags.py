"""The flags behind `Options`, in the groups that commands take them in."""

from typing import Annotated

from typer import Option

Flags = dict[str, tuple[object, object]]


def _value(kind: object, metavar: str, text: str) -> tuple[object, object]:
    return Annotated[kind | None, Option(metavar=metavar, help=text)], None  # type: ignore[operator]


def _switch(names: str, text: str, default: bool = False) -> tuple[object, object]:
    return Annotated[bool, Option(names, help=text, show_default=False)], default


SANDBOX: Flags = {
    "sandbox": _switch("--sandbox/--no-sandbox", "Run in a container (the default), or unconfined.", True),
    "image": _value(str, "IMAGE", "`host`, or an image from `orca image build`."),
    "runtime": _value(str, "NAME", "The container runtime, such as runsc."),
    "mount": _value(list[str], "PATH[:rw]", "Show a host path inside, read-only unless :rw. Repeatable."),
    "env": _value(list[str], "NAME[=VALUE]", "Pass a variable inside. Repeatable."),
    "setup": _value(str, "CMD", "Install dependencies once, with the network and no keys."),
    "memory": _value(str, "SIZE", "Memory limit, such as 4g."),
    "cpus": _value(float, "N", "CPU limit."),
    "pids": _value(int, "N", "Process limit."),
    "disk": _value(str, "SIZE", "Limit on what the agent may write."),
    "timeout": _value(float, "SECONDS", "End the run after this long."),
    "no_default": _value(list[str], "NAME", "Go without this default of `orca config`. Repeatable."),
}

NETWORK: Flags = {
    "allow_host": _value(list[str], "HOST[:PORT]", "A host that the agent may reach. Repeatable."),
    "upstream_anthropic": _value(str, "URL|NAME", "Where Anthropic API calls go."),
    "upstream_openai": _value(str, "URL|NAME", "Where OpenAI API calls go."),
    "upstream_gemini": _value(str, "URL|NAME", "Where Gemini API calls go."),
    "tls_intercept": _switch("--tls-intercept/--no-tls-intercept", "Decrypt model APIs, for this run only."),
    "tls_hosts": _value(str, "LIST", "Hosts to decrypt: a,b replaces the list and +a,+b extends it."),
}

CAPTURE: Flags = {
    "fs": _switch("--fs/--no-fs", "Snapshot the files (the default).", True),
    "shell": _switch("--shell/--no-shell", "Record shell commands and processes (the default).", True),
    "agent_spans": _switch("--agent-spans/--no-agent-spans", "Record structure (the default).", True),
    "retrieval_store": _value(str, "full|digest", "Keep embeddings, or only a hash that cannot replay."),
    "keep_limit": _value(str, "SIZE", "Keep this much of dependencies and ignored files (2g), or 0."),
    "mcp_config": _value(str, "FILE", "An MCP config whose servers are recorded."),
    "publish": _value(list[str], "[HOST_PORT:]PORT", "Show a port inside on the host's loopback."),
}

RECORDING: Flags = {
    "allow_push": _value(list[str], "REMOTE", "A git remote to push to and fetch from. Repeatable."),
}

IN_PLACE: Flags = {
    "commits": _value(
        str, "branch|ref", "Put the agent's commits on their branch (the default), or only in refs/orca."
    ),
}

LIVE: Flags = {
    "max_turns": _value(int, "N", "Stop a fork after this many live calls."),
    "max_cost": _value(float, "USD", "Stop a fork once it has cost this much."),
    "allow_hosted_tools": _switch("--allow-hosted-tools", "Let a fork use provider-run tools and URL media."),
    "allow_agent_auth": _switch("--allow-agent-auth", "Let a fork send the agent's own credentials."),
}

FORK: Flags = {
    "fast": _switch("--fast", "Answer the prefix's slow commands from the trace, where that is safe."),
}
