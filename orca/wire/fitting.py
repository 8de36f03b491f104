"""Change a request, already in the target's API, as far as the model's traits require and no further."""

import hashlib
import re
from collections.abc import Iterator, Mapping

from orca.wire.dialect import ANTHROPIC, CHAT, CONVERSE, GEMINI, RESPONSES, Dialect
from orca.wire.envelopes import BETAS, betas_in
from orca.wire.gemini.render import UNSIGNED
from orca.wire.model import Json
from orca.wire.portable import reminder
from orca.wire.shape import Object, dumps, loads, objects_in
from orca.wire.traits import Traits

LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens", "maxOutputTokens", "maxTokens")
REASONING_FIELDS = frozenset({"reasoning_content", "reasoning_details", "reasoning"})
"""Where Chat servers keep a message's reasoning."""
_SECTIONS = (
    *("generationConfig", "generation_config", "inferenceConfig", "additionalModelRequestFields"),
    *("output_config", "reasoning", "text", "thinking"),
)
_SEALS = {"thinking": "signature", "redacted_thinking": "data", "reasoning": "encrypted_content"}
_BINDING_BETA = "thinking-binding-controls-2026-08-01"
_LEAST_BUDGET, _USUAL_BUDGET = 1024, 31_999
_NO_REASONING = " "  # some servers take an empty string for a missing field
_SHORT_ID = re.compile(r"[A-Za-z0-9]{9}")


class FittedRequest:
    """A copy of a request that suits `traits`. `dropped` lists what that cost."""

    def __init__(self, dialect: Dialect, body: Object, headers: Mapping[str, str], traits: Traits) -> None:
        self.body: Object = loads(dumps(body))
        self.headers = dict(headers)
        self.dropped: list[str] = []
        self._traits = traits
        self._leave_out()
        self._limit_output()
        if traits.foreign:
            self._without_foreign_reasoning()
        if dialect is ANTHROPIC:
            self._fit_messages_api()
        elif dialect is CHAT:
            self._fit_chat()
        elif dialect is GEMINI:
            self._fit_gemini()
        elif dialect is CONVERSE:
            self._fit_converse()
        elif dialect is RESPONSES and "reasoning" in traits.refuses:
            self.body.pop("include", None)

    def settings(self) -> list[Object]:
        """The body, and the objects in it that group options."""
        return [self.body, *objects_in([self.body.get(name) for name in _SECTIONS])]

    def messages(self) -> list[Object]:
        """The conversation's entries, under whichever name the API has for them."""
        return [m for name in ("messages", "input", "contents") for m in objects_in(self.body.get(name))]

    def betas(self) -> list[str]:
        """The flags of Anthropic's beta header."""
        return betas_in(self.headers)

    def seals(self) -> frozenset[str]:
        """Every signature and piece of encrypted reasoning."""
        parts = (p for m in self.messages() for p in (m, *objects_in(m.get("content") or m.get("parts"))))
        return frozenset(filter(None, map(_seal, parts))) - {UNSIGNED}

    def _drop(self, what: str) -> None:
        if what not in self.dropped:
            self.dropped.append(what)

    def _set_betas(self, flags: list[str]) -> None:
        self.headers.pop(BETAS, None)
        if flags:
            self.headers[BETAS] = ",".join(dict.fromkeys(flags))

    def _leave_out(self) -> None:
        refused = self._traits.refuses
        for holders, names in ((self.settings(), refused), (self.messages(), refused & REASONING_FIELDS)):
            for holder in holders:
                for name in sorted(names & holder.keys()):
                    del holder[name]
                    self._drop(f"parameter {name}")
        for flag in sorted(refused.intersection(self.betas())):
            self._set_betas([kept for kept in self.betas() if kept != flag])
            self._drop(f"beta {flag}")

    def _limit_output(self) -> None:
        most = self._traits.max_output
        for holder in self.settings():
            for name in LIMITS:
                if most and isinstance(holder.get(name), int) and holder[name] > most:
                    holder[name] = most
                    self._drop(f"output tokens above {most}")

    def _without_foreign_reasoning(self) -> None:
        def kept(parts: list[Json]) -> Iterator[Json]:
            for part in parts:
                if not isinstance(part, dict) or _seal(part) not in self._traits.foreign:
                    yield part
                    continue
                self._drop("reasoning that another provider signed")
                if "thoughtSignature" in part:
                    yield part | {"thoughtSignature": UNSIGNED}

        for holder in (self.body, *self.messages()):
            for name in ("input", "content", "parts"):
                if isinstance(holder.get(name), list):
                    holder[name] = list(kept(holder[name]))

    def _fit_messages_api(self) -> None:
        body, traits = self.body, self._traits
        self._fit_thinking()
        choice = body.get("tool_choice")
        if not traits.forced_tools and isinstance(choice, dict) and choice.get("type") in ("any", "tool"):
            if name := choice.pop("name", None):
                body["tools"] = [tool for tool in objects_in(body.get("tools")) if tool.get("name") == name]
            choice["type"] = "auto"
            self._drop("the demand for a tool call")
        if not traits.system_turns:
            body["messages"] = [turn for message in self.messages() for turn in self._as_users(message)]

    def _fit_thinking(self) -> None:
        body, traits = self.body, self._traits
        if traits.drops_unbound and isinstance(body.setdefault("thinking", {"type": "adaptive"}), dict):
            body["thinking"]["block_binding"] = {"prefix_mismatch_behavior": "drop_block"}
            self._set_betas([*self.betas(), _BINDING_BETA])
            if "anthropic_version" in body:  # a cloud reads the flags here
                body["anthropic_beta"] = [*(body.get("anthropic_beta") or ()), _BINDING_BETA]
        thinking, limit = body.get("thinking"), body.get("max_tokens")
        if not isinstance(thinking, dict) or thinking.get("type") not in ("enabled", "adaptive"):
            return
        if traits.thinking and thinking["type"] != traits.thinking:
            self._drop(f"thinking of type {thinking['type']}, for type {traits.thinking}")
            thinking["type"] = traits.thinking
            thinking.pop("budget_tokens", None)
        if thinking["type"] == "enabled" and isinstance(limit, int):
            budget = thinking.get("budget_tokens", _USUAL_BUDGET)
            if limit <= _LEAST_BUDGET:
                del body["thinking"]
                self._drop("thinking, for which the output limit leaves no room")
            elif isinstance(budget, int):
                thinking["budget_tokens"] = min(budget, limit - 1)

    def _as_users(self, message: Object) -> Iterator[Object]:
        content = message.get("content") or []
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else objects_in(content)
        if message.get("role") != "system" or any(block.get("type") != "text" for block in blocks):
            yield message
            return
        self._drop("the system role in mid-conversation")
        if blocks:
            yield {"role": "user", "content": [b | {"text": reminder(b.get("text") or "")} for b in blocks]}

    def _fit_chat(self) -> None:
        body, traits = self.body, self._traits
        if traits.openai_reasoning and "max_tokens" in body:
            body["max_completion_tokens"] = body.pop("max_tokens")
        for message in self.messages():
            calls = objects_in(message.get("tool_calls"))
            if calls and traits.wants_reasoning and "reasoning_content" not in traits.refuses:
                message["reasoning_content"] = message.get("reasoning_content") or _NO_REASONING
            if calls and traits.wants_signatures:
                calls[0].setdefault("extra_content", {"google": {"thought_signature": UNSIGNED}})
            for holder, name in [(message, "tool_call_id"), *((call, "id") for call in calls)]:
                if traits.short_ids and name in holder and not _SHORT_ID.fullmatch(str(holder[name])):
                    holder[name] = hashlib.sha256(ascii(holder[name]).encode()).hexdigest()[:9]

    def _fit_gemini(self) -> None:
        for content in self.messages() if self._traits.wants_signatures else ():
            calls = [part for part in objects_in(content.get("parts")) if "functionCall" in part]
            if calls and "thought_signature" not in calls[0]:
                calls[0].setdefault("thoughtSignature", UNSIGNED)

    def _fit_converse(self) -> None:
        (config,) = objects_in([self.body.get("toolConfig")]) or [{}]
        choice = config.get("toolChoice")
        if not self._traits.forced_tools and isinstance(choice, dict) and "auto" not in choice:
            del config["toolChoice"]
            for forced in objects_in([choice.get("tool")]):
                specs = objects_in([tool.get("toolSpec") for tool in objects_in(config.get("tools"))])
                config["tools"] = [{"toolSpec": s} for s in specs if s.get("name") == forced.get("name")]
            self._drop("the demand for a tool call")
        if self._traits.full_converse:
            return
        contents = (message.get("content") for message in self.messages())
        for blocks in (b for b in (self.body.get("system"), config.get("tools"), *contents) if b):
            for block in objects_in(blocks):
                if "cachePoint" in block:
                    blocks.remove(block)
                    self._drop("cache points")
                elif any(
                    result.pop("status", "") == "error" for result in objects_in([block.get("toolResult")])
                ):
                    self._drop("the error flag of a tool's result")


def _seal(part: Object) -> str:
    seal = part.get(_SEALS.get(str(part.get("type")), "thoughtSignature"))
    for reasoning in objects_in([part.get("reasoningContent")]):  # Converse
        signed = objects_in([reasoning.get("reasoningText")])
        seal = signed[0].get("signature") if signed else reasoning.get("redactedContent")
    return seal if isinstance(seal, str) else ""
