"""What the user gives an agent while it runs: keys on a terminal, or a pipe.

keys        a terminal's bytes → text and keys      screen       an agent's bytes → lines
entries     what was typed, as a trace holds it     watch        what the agent is doing, as a cue
scribe      records the user                        typist       plays the user in a replay or a fork
terminals   puts these together                     transcript   a replayed screen, as text
piped       records and replays a pipe
"""
