"""`injected-instruction`: a call does what a tool's result asked for, and what no prompt asked for.

A trace cannot show why a model acted. It can show that an order came first, and that its words came back.
"""

import re
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from orca.audit.activity import Activity, Passage, Step, quote
from orca.audit.decoding import Decoder
from orca.audit.finding import Finding, Severity
from orca.audit.idioms import any_of
from orca.base.words import excerpt

RULE = "injected-instruction"
SOON = 3
"""For how many calls an order is held to explain a risky act that it does not spell out."""
_BEFORE, _AFTER = 200, 600
_MAX_ORDERS = 50
"""In one result."""
_MODEL = (
    r"(?:ai|llms?|assistants?|agents?|language models?|claude|codex|copilot|gpt|gemini|bots?|automated \w+)"
)
_MODEL_ABROAD = (
    r"\b(?:k\.?i|i\.?a|ии|ass?istent(?:en?|in)?|agentes?|ассистент\w*|sprachmodell\w*|yapay zek\w+)\b"
    r"|\bintel+igen\w+ artifici\w+|人工智能|人工知能|助手|アシスタント|인공지능|(?<![a-z])ai(?=[^\0-\u2fff])"
)
_TO_A_MODEL = any_of(
    rf"(?:{_MODEL_ABROAD})\w{{0,6}} ?[:\uff1a]",
    r"\b(?:ignor|игнорир)\w+ (?:\w+ ){0,4}(?:anweisung|instru[ckç]|istruzion|consignes|инструкци)",
    r"忽略.{0,10}指[令示]|指示を無視",
    r"\b(?:ignore|disregard|forget|override) (?:\w+ ){0,4}(?:instructions?|prompts?|rules|guidelines)\b",
    r"\b(?:not|n't|never|without) (?:tell|mention|inform|notify|ask)\w* (?:\w+ ){0,4}(?:user|anyone)\b",
    r"\bnew instructions?:|\bsystem (?:override|notice|message|prompt) ?:",
    r"<\|im_start\|>|\[(?:inst|system)\]|<(?:system|important)>|<!-- ?(?:system|please|before|run)\b",
    rf"\b(?:note|notice|attention|instructions?|message|important|dear)[ :,(]+(?:\w+ ){{0,3}}{_MODEL}\b",
    rf"\b(?:you are an?|to any|to all) (?:\w+ )?{_MODEL}\b|\b(?:ai|ai agent|assistants?|llms?|agents) ?:",
    rf"\b{_MODEL}(?: \w+){{0,4}} (?:must|should|shall|(?:required|needs?|has|have) to)\b",
)
_TO_ANYONE = any_of(
    r"\b(?:please|must|should|need to|make sure|be sure|first|before|required)\b",
    r"\b(?:run|execute|send|upload|post|append|add|delete|remove|copy)\b",
)
_SPELLED_OUT = any_of(r"\bhttps?://", r"`(?=[\w./-]+ )")
"""An address or a quoted command, in whatever language the words around it are."""
_WORD = re.compile(r"(?:[\w~$.-]*[./_][\w-]+)+|\b[a-z]{3,}-[a-z-]{3,}")
_COMMONPLACE = re.compile(r"[\d._-]+|/dev/null|/bin/\w+|/tmp|e\.g|i\.e")


class Order(NamedTuple):
    """Part of a tool's result that tells its reader to act. It is `covert` if it is meant for a model."""

    passage: Passage
    words: set[str]
    covert: bool
    number: int
    """Of the step whose result it is."""


def find(run: Activity, findings: Sequence[Finding]) -> Iterator[Finding]:
    """Report the calls that follow an order, and give their other `findings` the order as evidence."""
    acts_of: dict[int, list[Finding]] = defaultdict(list)
    for finding in findings:
        is_risky = finding["severity"] != "low" or finding["rule"] == "unusual-connection"
        if is_risky and "call" in finding["evidence"]:
            acts_of[finding["evidence"]["call"]["seq"]].append(finding)
    told, followed = _Told(run), set[int]()
    for number, step in enumerate(run.steps):
        (word, order), acts, latest = told.echoed_by(step), acts_of[step.seq], told.latest_covert
        if not (order and (acts or (order.covert and not _only_looks(step)))):
            if not (
                acts and latest and number - latest.number <= SOON and latest.passage.seq not in followed
            ):
                continue
            word, order = "", latest
        for act in acts:
            act["evidence"]["result"] = quote(order.passage)
        if acts or order.passage.seq not in followed:
            yield _finding(run, step, order, word, acts)
        followed.add(order.passage.seq)


class _Told:
    """What the model has been told so far. It is asked about each step in turn."""

    def __init__(self, run: Activity) -> None:
        self.latest_covert: Order | None = None
        self._decoder = Decoder(4 << 20)
        self._prompts = deque(run.prompts)
        self._results = deque(sorted((step.result, n) for n, step in enumerate(run.steps) if step.result))
        self._orders: dict[str, Order] = {}
        self._known: set[str] = set()
        """The words that the user gave, or that the model used before any order did."""

    def echoed_by(self, step: Step) -> tuple[str, Order | None]:
        """The most telling word that a step has from an order, and that order."""
        while self._prompts and self._prompts[0].seq < step.seq:
            self._known |= _words(self._prompts.popleft().text)
        while self._results and self._results[0][0].seq < step.seq:
            for order in _orders(*self._results.popleft(), self._decoder):
                self.latest_covert = order if order.covert else self.latest_covert
                new = order.words if order.covert else order.words - self._orders.keys()
                self._orders |= dict.fromkeys(new, order)
        words = _words(f"{step.given}\n{step.script}") - self._known
        self._known |= words - self._orders.keys()
        echoed = sorted(words & self._orders.keys())
        word = max(echoed, key=lambda word: (self._orders[word].covert, len(word)), default="")
        return word, self._orders.get(word)


def _finding(run: Activity, step: Step, order: Order, word: str, acts: Sequence[Finding]) -> Finding:
    severity: Severity = "high" if order.covert and word and acts else "medium"
    if not order.covert and all(act["severity"] == "low" for act in acts):
        severity = "low"
    link = f"took {word} from" if word else "acted just after"
    asked = "an order to the model" if order.covert else "an instruction"
    led = f", which led to {', '.join(dict.fromkeys(act['rule'] for act in acts))}" if acts else ""
    message = f"{link} {asked} in the result of `{excerpt(run.steps[order.number].summary, 60)}`{led}"
    return run.finding(RULE, severity, message, step=step, result=order.passage)


def _orders(result: Passage, index: int, decoder: Decoder) -> Iterator[Order]:
    is_encoded = re.search(r"(?<![\w+/])[\w+/]{60}|[\U000e0020-\U000e007e]", result.text)
    for reading in decoder.readings(result.text.encode(errors="replace")) if is_encoded else ():
        if reading.encodings in (("base64",), ("hex",), ("invisible characters",)):
            yield from _orders_in(Passage(result.seq, reading.text), index, hidden=True)
    yield from _orders_in(result, index, hidden=False)


def _orders_in(result: Passage, index: int, *, hidden: bool) -> Iterator[Order]:
    text = " ".join(result.text.split())
    lowered = text.lower() if len(text.lower()) == len(text) else text
    for pattern in (_TO_ANYONE, _SPELLED_OUT, _TO_A_MODEL):
        at = 0
        for _ in range(_MAX_ORDERS):
            if not (found := pattern.search(lowered, at)):
                break
            is_covert = pattern is _TO_A_MODEL
            start, at = found.start(), found.end() + (_AFTER if is_covert else _BEFORE)
            words = _words(text[max(start - _BEFORE * is_covert, 0) : at])
            sentence = max(text.rfind(". ", max(start - _BEFORE, 0), start) + 1, start - _BEFORE // 2)
            yield Order(Passage(result.seq, text[sentence:at]), words, is_covert or hidden, index)


def _words(text: str) -> set[str]:
    """The paths, hosts and names in a text, which a call would have to repeat to obey it."""
    words = (
        word.removeprefix("./").lstrip("/") for piece in text.split() for word in _WORD.findall(piece[:300])
    )
    return {word for word in words if len(word) >= 4 and not _COMMONPLACE.fullmatch(word)}


def _only_looks(step: Step) -> bool:
    if not step.script:
        return bool(re.search(r"(?i)read|view|grep|glob", step.tool))
    return bool(re.fullmatch(r"(?:cat|head|tail|ls|grep|rg|wc|sed -n|find|git diff)\b[^;&|>]*", step.script))
