import subprocess

from agents import Agent, Runner, function_tool


@function_tool
def shell(command: str) -> str:
    """Run a command."""
    return subprocess.getoutput(command)


print(Runner.run_sync(Agent(name="Fixer", model="gpt-4o", tools=[shell]), "Fix add()").final_output)
