import os

from openhands.sdk import LLM, Agent, Conversation, Tool
from openhands.tools.terminal import TerminalTool

llm = LLM(model="openai/gpt-4o", api_key=os.environ["OPENAI_API_KEY"])
conversation = Conversation(agent=Agent(llm=llm, tools=[Tool(name=TerminalTool.name)]), workspace=os.getcwd())
conversation.send_message("Fix add()")
conversation.run()
conversation.close()
