"""The nodes of a LangGraph graph, through a callback handler that LangChain adds to every run."""

from __future__ import annotations

from contextvars import ContextVar
from importlib import import_module
from typing import Any

from . import report

_errors = import_module("langgraph.errors")
_Handler: Any = import_module("langchain_core.callbacks").BaseCallbackHandler

_tasks: dict[object, str] = {}
"""By its run's id, the namespace of each running node, as `outer:task_id|inner:task_id`."""
_namespaces: set[str] = set()


class Nodes(_Handler):  # type: ignore[misc]
    """Picks the nodes out of all the chains that run. It keeps no state, since configs get copied."""

    run_inline = True  # on a worker thread a report could come after the node's first request
    ignore_llm = ignore_chat_model = ignore_retriever = ignore_agent = ignore_custom_event = True

    def on_chain_start(self, serialized: Any, inputs: Any, *, run_id: object, **run: Any) -> None:
        metadata = run.get("metadata") or {}
        node, namespace = metadata.get("langgraph_node"), metadata.get("langgraph_checkpoint_ns")
        # Whatever runs inside a node inherits its metadata, and can have its name too.
        if not namespace or namespace in _namespaces or node != run.get("name") or node == "__start__":
            return
        _tasks[run_id] = namespace
        _namespaces.add(namespace)
        outer = [part.partition(":")[0] for part in namespace.split("|")[:-1] if ":" in part]
        report(
            "graph.node.start",
            node=node,
            step=metadata.get("langgraph_step"),
            parent=outer[-1] if outer else None,
            run_id=run_id,
            parent_run_id=run.get("parent_run_id"),
        )

    def on_chain_end(self, outputs: Any, *, run_id: object, **run: Any) -> None:
        _end(run_id)

    def on_chain_error(self, error: BaseException, *, run_id: object, **run: Any) -> None:
        if isinstance(error, _errors.GraphInterrupt):
            _end(run_id, interrupted=True)
        elif isinstance(error, _errors.GraphBubbleUp):  # how a node hands control to an outer graph
            _end(run_id)
        else:
            _end(run_id, error=type(error).__name__)


def _end(run_id: object, **how: object) -> None:
    if namespace := _tasks.pop(run_id, None):
        _namespaces.discard(namespace)
        report("graph.node.end", run_id=run_id, **how)


def install() -> None:
    """Register the handler. As the variable's default, it holds in every thread and task."""
    handler = ContextVar("orca_nodes", default=Nodes())  # noqa: B039
    import_module("langchain_core.tracers.context").register_configure_hook(handler, inheritable=True)
