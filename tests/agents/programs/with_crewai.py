import subprocess

from crewai import Agent, Crew, Task
from crewai.tools import tool


@tool("shell")
def shell(command: str) -> str:
    """Run a command."""
    return subprocess.getoutput(command)


fixer = Agent(role="Fixer", goal="Mend bugs", backstory="Careful.", llm="gpt-4o", tools=[shell])
task = Task(description="Fix add()", expected_output="One line.", agent=fixer)
print(Crew(agents=[fixer], tasks=[task]).kickoff())
