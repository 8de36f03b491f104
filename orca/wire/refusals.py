"""Learn a model's traits from the words with which its provider refuses a request."""

import re
from dataclasses import replace

from orca.wire.deltas import error_message
from orca.wire.fitting import LIMITS, REASONING_FIELDS, FittedRequest
from orca.wire.model import Json, WireError
from orca.wire.shape import loads
from orca.wire.traits import Traits

_LONGEST = 4000  # some servers go on to quote the whole request
UNBOUND = "bound to a different conversation"
_TOO_LONG = re.compile(r"too long|context[ _](length|window|limit|size)", re.IGNORECASE)
_REFUSED = re.compile(
    r"(not|n't) (\w+ )?(support|permitted|allowed)|unsupported|unrecognized|unknown|unexpected|deprecated",
    re.IGNORECASE,
)
_UNVERIFIED = re.compile(
    r"(invalid|corrupted)\W+(thought )?signature|encrypted.content.*(verif|decrypt)|decrypt"
)
_LIMIT = re.compile(r"max\w*[_ ]?tokens|(output|completion) tokens")
_NUMBER = re.compile(r"(?<![\w.-])(?:[01]-)?(\d{1,3}(?:,\d{3})+|\d{1,9})(?![\w-])( \(exclusive)?")
_BEDROCK_BETAS = ("interleaved-thinking", "thinking-binding", "tool-search", "context-management", "effort")
_LEAST_LIMIT = 512  # a smaller number is a status, or the bottom of a range

# What a refusal says, in lower case, and the trait that it shows.
_SIGNS: tuple[tuple[str, dict[str, Json]], ...] = (
    (UNBOUND, {"drops_unbound": True}),
    (
        r"reasoning_content.*(missing|required|passed back)|missing.*reasoning_content",
        {"wants_reasoning": True},
    ),
    (r"missing.*thought_signature|thought_signature.*(missing|required)", {"wants_signatures": True}),
    (r"tool call id.*length of 9", {"short_ids": True}),
    (r"tools.*(use|to) \W?/v1/responses", {"tools_need_responses": True}),
    (
        r"tool_choice.*not (supported|compatible)|n't support the toolconfig\.toolchoice",
        {"forced_tools": False},
    ),
    (r"use \W?max_completion_tokens", {"openai_reasoning": True}),
    (r"thinking\.type\.enabled.*not supported", {"thinking": "adaptive"}),
    (r"adaptive.*not supported|not support adaptive|tag \W?adaptive", {"thinking": "enabled"}),
    (r"role \W*system\W* is not supported|unexpected role \W*system", {"system_turns": False}),
)
# What a request still means the same without. An option stands before the one that contains it.
_OPTIONAL = """temperature top_p top_k topP topK frequency_penalty presence_penalty seed stop stopSequences
    parallel_tool_calls stream_options store include metadata client_metadata service_tier speed
    prompt_cache_key prompt_cache_retention context_management verbosity summary display effort
    reasoning_effort reasoning_content reasoning_details reasoning thinking thinkingConfig"""
# Where reasoning is named as the circumstance of a fault, or as the parent of the option at fault.
_ONLY_THE_SETTING = re.compile(r"\b(with|when|while|in|for) (\w+ )?\W?(thinking|reasoning)\b|\w+\.(?=\w)")
_ABOUT_HISTORY = re.compile(r"(messages|input)[.\[]\d")


def refusal_in(body: str) -> str:
    """The words of an error reply, with the parameter that it names and any error that a router quotes."""
    try:
        data = loads(body)
    except WireError:
        return body[:_LONGEST]
    error = data.get("error") if isinstance(data, dict) else None
    extras = [error.get("param"), error.get("metadata")] if isinstance(error, dict) else []
    return " ".join(map(str, filter(None, [error_message(data) or body, *extras])))[:_LONGEST]


def is_too_long(refusal: str) -> bool:
    """Whether the conversation is too long for the model, which only the agent can mend."""
    return bool(_TOO_LONG.search(refusal))


def learn(traits: Traits, refusal: str, sent: FittedRequest) -> Traits:
    """`traits`, with what the refusal of `sent` shows. Only what it names is changed."""
    words = refusal.lower()
    for sign, facts in _SIGNS:
        if re.search(sign, words):
            return replace(traits, **facts)
    if "invalid beta flag" in words:  # Bedrock does not say which
        doubtful = {flag for flag in sent.betas() if not flag.startswith(_BEDROCK_BETAS)}
        return replace(traits, refuses=traits.refuses.union(doubtful or sent.betas()))
    if _UNVERIFIED.search(words):
        return replace(traits, foreign=traits.foreign | sent.seals())
    if _LIMIT.search(words):
        return _with_limit(traits, refusal, sent)
    if _REFUSED.search(words):
        return replace(traits, refuses=traits.refuses | _named(refusal, sent))
    return traits


def _with_limit(traits: Traits, refusal: str, sent: FittedRequest) -> Traits:
    """Take the ceiling that the refusal names. If it names none, leave the limit to the server."""
    asked = {name: s[name] for s in sent.settings() for name in LIMITS if isinstance(s.get(name), int)}
    numbers = (int(n.replace(",", "")) - bool(exclusive) for n, exclusive in _NUMBER.findall(refusal))
    lower = [number for number in numbers if _LEAST_LIMIT <= number < max(asked.values(), default=0)]
    if lower and not is_too_long(refusal):
        return replace(traits, max_output=max(lower))
    required = "anthropic-version" in sent.headers
    return traits if required else replace(traits, refuses=traits.refuses.union(asked))


def _named(refusal: str, sent: FittedRequest) -> set[str]:
    """The beta flags of `sent` that the refusal names, or else the first such option."""
    if flags := {flag for flag in sent.betas() if flag in refusal}:
        return flags
    if _ABOUT_HISTORY.search(refusal):
        given = {name for message in sent.messages() for name in message} & REASONING_FIELDS
    else:
        given = {name for holder in sent.settings() for name in holder}
    given &= set(re.findall(r"\w+", _ONLY_THE_SETTING.sub("", refusal)))
    return set([name for name in _OPTIONAL.split() if name in given][:1])
