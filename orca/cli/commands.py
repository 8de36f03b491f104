"""Every command: the task that `--help` lists it under, and the module of `orca.cli` that defines it."""

TASKS = {
    "Get started": {"starting": "quickstart doctor"},
    "Record": {"running": "record attach revive", "sharing": "import"},
    "Run again": {"running": "replay", "rewinding": "rewind", "comparing": "compare"},
    "Understand a run": {
        "reports": "show blame bisect diff graph checkout",
        "auditing": "audit",
        "viewing": "ui",
        "listing": "events checkpoints",
    },
    "Search all runs": {"searching": "list search why", "mcp": "mcp"},
    "Share and clean up": {"viewing": "export", "sharing": "check scrub gc"},
    "Set up": {"providers": "setup models", "defaults": "config", "starting": "image", "adapters": "adapter"},
    "Compare on other machines": {"runners": "certs scheduler worker"},
    "About orca": {"listing": "help version"},
}


def commands_of(task: str) -> list[str]:
    """The names of a task's commands, in the order of `--help`."""
    return " ".join(TASKS[task].values()).split()


def modules_for(command: str | None) -> list[str]:
    """The one module that a command needs, so that it starts quickly. Help and a wrong name need them all."""
    rows = [row for task in TASKS.values() for row in task.items()]
    own = [module for module, names in rows if command in names.split() and command != "help"]
    return own or [module for module, _ in rows]
