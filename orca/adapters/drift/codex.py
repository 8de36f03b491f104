"""Codex. In code mode a command's result is one line of JSON; otherwise it has a header."""

from orca.match.rules import Drift, Rules

RULES = Rules(
    drifts=(
        Drift("chunk id", r'(?:^Chunk ID: |"chunk_id":")(\w+)'),
        Drift("duration", r'"wall_time_seconds":([\d.e-]+)'),
        Drift("session id", r'(?:running with session ID |"session_id":)(\d+)', maps=True),
        Drift("token count", r'(?:^Original token count: |"original_token_count":)(\d+)'),
        Drift("helper folder", r"/codex-arg0(\w{6})\b", maps=True),
        Drift("time zone", r"<timezone>([^<\n]+)"),
    ),
    harness=(
        ("<environment_context>", "</environment_context>"),
        ("# AGENTS.md instructions", "</INSTRUCTIONS>"),
        ("<user_instructions>", "</user_instructions>"),
        ("<subagent_notification>", "</subagent_notification>"),
    ),
    breaks=("\\n", '"output":"'),
)
