"""LangGraph: a node that asks the model, a subgraph, a retry, and an interrupt. Sync, then async."""

import asyncio
from typing import TypedDict

from langchain_core.runnables import RunnableLambda
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import RetryPolicy, interrupt

model = ChatOpenAI(model="gpt-test")
attempts = []


class State(TypedDict):
    text: str


def plan(state):
    same_name = RunnableLambda(lambda text: model.invoke(text).content, name="plan")
    return {"text": same_name.invoke(state["text"])}


def search(state):
    attempts.append(state)
    if len(attempts) % 2:
        raise ConnectionError("private words")


def approve(state):
    interrupt("private words")


retry = RetryPolicy(initial_interval=0, jitter=False)
research = StateGraph(State).add_node(search, retry_policy=retry).add_edge(START, "search").compile()
steps = StateGraph(State).add_sequence([plan, ("research", research), approve])
graph = steps.add_conditional_edges(START, lambda state: "plan").compile(InMemorySaver())

print(graph.invoke({"text": "Plan it."}, {"configurable": {"thread_id": 1}})["text"])
print(asyncio.run(graph.ainvoke({"text": "Again."}, {"configurable": {"thread_id": 2}}))["text"])
