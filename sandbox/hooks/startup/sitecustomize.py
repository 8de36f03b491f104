"""Install a hook when an agent library is imported, then run the `sitecustomize` that this one shadows.

Every Python program in the run starts with this file, so it imports nothing that is not already loaded.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

HERE = os.path.dirname(__file__)
PACKAGE = "_orca_hooks"
WATCHED = {"agents.tracing.processors": "openai_agents", "langgraph.pregel": "graph_nodes"}
"""A library's module, and the hook to install once it has run."""


class Finder:
    """An import finder that delegates to the others, and wraps the loader of a watched module."""

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "ModuleSpec | None":
        if name not in WATCHED:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec:
                if hasattr(spec.loader, "exec_module"):
                    spec.loader = Loader(spec.loader)  # type: ignore[assignment]
                return spec
        return None


class Loader:
    """Runs a module with its own loader, and then its hook."""

    def __init__(self, loader: "Any") -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> "Any":
        return getattr(self._loader, name)

    def exec_module(self, module: "Any") -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        hooks().install(WATCHED[module.__spec__.name])


def hooks() -> "ModuleType":
    """Import the hooks package under a private name, which cannot clash with the program's modules."""
    from importlib.util import module_from_spec, spec_from_file_location

    if PACKAGE not in sys.modules:
        spec: Any = spec_from_file_location(PACKAGE, os.path.join(os.path.dirname(HERE), "__init__.py"))
        sys.modules[PACKAGE] = module_from_spec(spec)
        spec.loader.exec_module(sys.modules[PACKAGE])
    return sys.modules[PACKAGE]


if __name__ == "sitecustomize":
    sys.meta_path.insert(0, Finder())
    sys.path.remove(HERE)
    del sys.modules[__name__]
    __import__("sitecustomize")  # If there is no other, `site` expects the ImportError.
