import subprocess

from haystack.components.agents import Agent
from haystack.components.generators.chat import OpenAIChatGenerator
from haystack.dataclasses import ChatMessage
from haystack.tools import tool


@tool
def shell(command: str) -> str:
    """Run a command."""
    return subprocess.getoutput(command)


agent = Agent(chat_generator=OpenAIChatGenerator(model="gpt-4o"), tools=[shell])
print(agent.run(messages=[ChatMessage.from_user("Fix add()")])["messages"][-1].text)
