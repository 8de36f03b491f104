"""Measure redaction: false hits in real code, misses among random tokens, and time per exchange.

python benchmarks/redaction.py          the figures in docs/performance.md
python benchmarks/redaction.py hits     every false hit, to see what they are
python benchmarks/redaction.py fit      the table for orca/redact/bigrams.py
"""

import json
import math
import random
import re
import statistics
import string
import sys
import sysconfig
import time
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path

from orca.redact.bigrams import ALPHABET
from orca.redact.placeholder import PLACEHOLDER, placeholders
from orca.redact.redactor import Redactor

ALPHANUMERIC = string.ascii_letters + string.digits
ALPHABETS = {
    "base62": ALPHANUMERIC,
    "base64": ALPHANUMERIC + "+/",
    "base64url": ALPHANUMERIC + "-_",
    "letters": string.ascii_letters,
    "base36": string.ascii_lowercase + string.digits,
    "base32": string.ascii_uppercase + "234567",
}
LENGTHS = (20, 24, 32, 40, 64)
TOKENS = 5000
LEFT_OVER = 8  # a token is missed if more of its characters than this survive


def sources(name: str) -> list[Path]:
    """The Python files of "stdlib", less its test suites, or of "purelib"."""
    root = Path(sysconfig.get_path(name))
    skipped = {"site-packages", "test", "tests"} if name == "stdlib" else set()
    return sorted(path for path in root.rglob("*.py") if skipped.isdisjoint(path.relative_to(root).parts))


def read(path: Path) -> str:
    return path.read_text("utf-8", "replace")


def corpora() -> Iterator[tuple[str, list[tuple[str, str]]]]:
    """Texts that hold no real secret, each with its name."""
    packages = Path(sysconfig.get_path("purelib"))
    yield "standard library", [(str(path), read(path)) for path in sources("stdlib")]
    yield "site-packages", [(str(path), read(path)) for path in sources("purelib")]
    yield "wheel RECORD files", [(str(path), read(path)) for path in packages.glob("*/RECORD")]


def hits(texts: list[tuple[str, str]]) -> Iterator[tuple[str, str, str]]:
    redactor = Redactor()
    for name, text in texts:
        for match in PLACEHOLDER.finditer(redactor.text(text)):
            if secret := redactor.values.get(match[0]):
                yield name, match["kind"], secret


def shannon_rule(text: str) -> list[str]:
    """The usual rule, as a peer: 20 or more characters, a letter and a digit, over 4 bits each."""
    return [
        token
        for token in re.findall(r"[A-Za-z0-9_-]{20,}", text)
        if re.search(r"\d", token)
        and re.search("[A-Za-z]", token)
        and -sum(n / len(token) * math.log2(n / len(token)) for n in Counter(token).values()) > 4
    ]


def false_hits() -> None:
    print("| Corpus | MB | Hits per MB | Files with a hit | Shannon rule: hits per MB | Files |")
    for name, texts in corpora():
        size = sum(len(text) for _, text in texts) / 1e6
        ours = [file for file, _, _ in hits(texts)]
        theirs = [file for file, text in texts for _ in shannon_rule(text)]
        print(
            f"| {name} | {size:.1f} | {len(ours) / size:.1f} | {len(set(ours))} of {len(texts)}"
            f" | {len(theirs) / size:.1f} | {len(set(theirs))} |"
        )


def misses() -> None:
    print("\n| Missed, % (Shannon rule) |", " | ".join(map(str, LENGTHS)), "|")
    for name, alphabet in ALPHABETS.items():
        cells = []
        for length in LENGTHS:
            draw, redactor = random.Random(f"{name}{length}"), Redactor()
            tokens = ["".join(draw.choices(alphabet, k=length)) for _ in range(TOKENS)]
            ours = sum(len(PLACEHOLDER.sub("", redactor.text(token))) > LEFT_OVER for token in tokens)
            theirs = sum(length - sum(map(len, shannon_rule(token))) > LEFT_OVER for token in tokens)
            cells.append(f"{100 * ours / TOKENS:.1f} ({100 * theirs / TOKENS:.0f})")
        print(f"| {name} |", " | ".join(cells), "|")


def exchanges(secret: str) -> Iterator[tuple[str, str]]:
    """Requests of about 200 kB, each with one more tool call than the last, and streams of 200 events."""
    code = "".join(read(path) for path in sources("stdlib")[:200])
    draw = random.Random(0)
    messages: list[object] = [{"role": "user", "content": f"Fix the tests. {secret}"}]
    for turn in range(130):
        call = "toolu_01" + "".join(draw.choices(ALPHANUMERIC, k=22))
        use = {"type": "tool_use", "id": call, "name": "Read", "input": {"file_path": f"/work/{turn}.py"}}
        result = {"type": "tool_result", "tool_use_id": call, "content": code[turn * 1700 :][:1700]}
        messages += [{"role": "assistant", "content": [use]}, {"role": "user", "content": [result]}]
        said = code[-(turn + 1) * 2400 :]
        deltas = [{"type": "text_delta", "text": said[n : n + 12]} for n in range(0, 2400, 12)]
        events = [json.dumps({"type": "content_block_delta", "index": 0, "delta": delta}) for delta in deltas]
        if turn >= 70:
            request = json.dumps({"model": "m", "messages": messages})
            yield request, "".join(f"event: content_block_delta\ndata: {event}\n\n" for event in events)


def seconds(work: Callable[[str], object], *bodies: str) -> float:
    start = time.process_time()
    for body in bodies:
        work(body)
    return time.process_time() - start


def parse(body: str) -> object:
    """The floor: parse the same JSON with the standard library, and do nothing with it."""
    return [json.loads(line.removeprefix("data: ")) for line in body.split("\n") if line.endswith("}")]


def speed() -> None:
    print("\n| Exchange | First, ms | Later, ms | Later, beside json.loads |")
    for name, secret in {"no secret": "", "a secret in every request": "sk-" + "a1" * 20}.items():
        redactor = Redactor()
        redactor.know("a-host-key-that-is-never-sent")
        pairs = [(seconds(redactor.body, *bodies), seconds(parse, *bodies)) for bodies in exchanges(secret)]
        assert not secret or placeholders(redactor.text(secret))
        later = statistics.median(ours for ours, _ in pairs[1:])
        ratio = statistics.median(ours / floor for ours, floor in pairs[1:])
        print(f"| {name} | {pairs[0][0] * 1e3:.1f} | {later * 1e3:.1f} | {ratio:.1f}x |")


def fit() -> None:
    """Count which character follows which in the standard library's distinct words."""
    words = {word for path in sources("stdlib") for word in re.findall("[A-Za-z0-9]+", read(path))}
    names = (word for word in words if len(word) <= 30 and not re.fullmatch("(0?[xuU])?[0-9a-fA-F]+", word))
    counts = Counter(pair for name in names for pair in pairwise(f"_{name}"))
    for before in ALPHABET:
        row = [counts[before, after] + 0.5 for after in ALPHABET]
        half_bits = (min(24, round(-2 * math.log2(count / sum(row)))) for count in row)
        print("".join((string.digits + string.ascii_lowercase)[cost] for cost in half_bits))


if __name__ == "__main__":
    if sys.argv[1:] == ["fit"]:
        fit()
    elif sys.argv[1:] == ["hits"]:
        for _, corpus in corpora():
            for hit in hits(corpus):
                print(*hit, sep="\t")
    else:
        false_hits()
        misses()
        speed()
