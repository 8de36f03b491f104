"""The scripted model of one run. It keeps its place itself, since compaction rewrites the conversation."""

import json
import threading

from tests.corpus import episodes
from tests.support.origin import fail, say

_ASKS_FOR_SUMMARY = ("create a detailed summary of the conversation", "CONTEXT CHECKPOINT COMPACTION")


class _Thread:
    """One conversation: the main one, or a subagent's."""

    def __init__(self, story):
        self._story = story
        self._step = None
        self._shown = None
        """The results of the last step, once a request has held them."""
        self._results = 0
        self.has_ended = False

    def summarize(self, ask):
        """Codex has the last results summed up too. Claude Code keeps them for the next request."""
        if len(ask.tool_results) > self._results:
            self._hear(ask)
        return say(f"<summary>I am mending the tests. A tool printed:\n{ask.tool_results[-1]}</summary>")

    def _hear(self, ask):
        if self._step and self._shown is None:
            self._shown = "\n".join(ask.tool_results[-len(self._step.calls) :])

    def answer(self, ask):
        if not self.has_ended:
            self._hear(ask)
            self._step, self._shown = self._story.send(self._shown), None
            self._results, self.has_ended = len(ask.tool_results), not self._step.calls
        return self._step


class Model:
    """A script for `ScriptedOrigin`, good for one run. Call `check` once the agent has ended."""

    def __init__(self, tools, source, story):
        self.turns = self.summaries = 0
        self._story = story
        self._refuses = tools.waits_for_refusal
        self._is_full = False
        self._main = _Thread(_whole(tools, source, story))
        self._subagent = _Thread(episodes.subagent(tools, source))
        self._lock = threading.Lock()
        self._error = None

    def __call__(self, ask):
        with self._lock:
            self.turns += 1
            try:
                return say("I am stuck.") if self._error else self._answer(ask)
            except Exception as error:  # The agent would retry a failed request for minutes.
                self._error = error
                return say("I am stuck.")

    def check(self):
        """Fail unless every episode was played to its end, and the agent did what each is there for."""
        if self._error:
            raise self._error
        assert self._main.has_ended, f"the agent stopped after {self.turns} turns"
        assert self._subagent.has_ended == (episodes.delegate in self._story), "no subagent ran"
        assert self.summaries == self._story.count(episodes.compact), f"{self.summaries} compactions"

    def _answer(self, ask):
        thread = self._subagent if _is_delegated(ask) else self._main
        if any(words in ask.last_text for words in _ASKS_FOR_SUMMARY):
            self.summaries += 1
            return thread.summarize(ask)
        if self._is_full and self._refuses:
            self._is_full = False
            return fail(400, "prompt is too long: 204000 tokens > 200000 maximum")
        step = thread.answer(ask)
        self._is_full = step.usage is not None
        return step


def _is_delegated(ask):
    """Whether the task comes before all that the model has said. In the main thread, the model wrote it."""
    for message in ask.json.get("messages") or ask.json["input"]:
        if message.get("role") == "assistant" or message.get("type", "").endswith("_call"):
            return False
        if episodes.DELEGATED in json.dumps(message):
            return True
    return False


def _whole(tools, source, story):
    report = []
    for episode in story:
        report.append((yield from episode(tools, source)))
    yield say("\n".join(report))
