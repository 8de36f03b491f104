"""Realistic runs of real agents in real projects, each replayed later and then sabotaged.

projects.py   the projects, taken from the registries, each with a bug to fix
tools.py      each agent's command line and tools
episodes.py   what the model does: short stories that react to what the tools print
model.py      plays a scenario's episodes to an agent, as a script for the origin
sabotage.py   ways to change what a tool does, and what the verdict must then say
scenarios.py  the list of runs
trial.py      records one scenario, and judges its two replays
revival.py    runs one scenario with no orca, and judges the revival of its log
"""
