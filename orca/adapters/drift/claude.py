"""Claude Code."""

from orca.match.drift import UUID
from orca.match.rules import Drift, Rules

RULES = Rules(
    drifts=(
        Drift("billing header", r"\bcch=(\w+)"),
        Drift("billing header", r"\bcc_version=([\w.]+)"),
        Drift("session id", rf"/({UUID})/(?:tool-results|tasks|subagents|scratchpad)\b", maps=True),
        Drift("output file", r"/tool-results/([\w-]+)\.\w+", maps=True),
        Drift(
            "task id",
            r"(?:in background with ID: |agentId: |<task[-_]id>|/tasks/)([ab][0-9a-z]{6,16})\b",
            maps=True,
        ),
        Drift("task id", r"SendMessage with to: '(\w+)'", maps=True),
        Drift("paste id", r'</?pasted_content id="(\w{1,16})">', in_prompts=True),
        Drift("user id", r"/claude-(\d+)/"),
        Drift("token count", r"<(?:total|subagent)_tokens>(\d+)"),
        Drift("token count", r"\b(?:total|subagent)_tokens: (\d+)"),
    ),
    harness=(
        ("<system-reminder>", "</system-reminder>"),
        ("[SYSTEM NOTIFICATION - NOT USER INPUT]", "</task-notification>"),
        ("<task-notification>", "</task-notification>"),
    ),
)
