"""The viewer: one HTML page that holds a run.

document   the data: events, graph, usage, forks      page     the data and `assets/`, under a strict policy
parts      pieces of text, and the caps on them       server   the page on loopback
"""
