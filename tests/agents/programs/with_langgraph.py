import subprocess

from langchain.agents import create_agent


def shell(command: str) -> str:
    """Run a command."""
    return subprocess.getoutput(command)


graph = create_agent("openai:gpt-4o", tools=[shell])
print(graph.invoke({"messages": [("user", "Fix add()")]})["messages"][-1].content)
