"""What source code looks like, in the common languages, when it fetches, decodes or runs something."""

import re
from collections.abc import Iterator
from typing import Literal


def any_of(*patterns: str) -> re.Pattern[str]:
    """One pattern for several. `^` and `$` match at each line."""
    return re.compile("|".join(patterns), re.MULTILINE)


FETCHES = any_of(
    r"\b(?:urlopen|urlretrieve|HTTPS?Connection|getresponse|create_?[cC]onnection|recv)",
    r"\b(?:requests|httpx|axios|session)\.(?:get|post|put|request)|(?<![\w.])fetch\(",
    r"\bhttps?['\"]?\)?\.(?:get|request|Get|Post)|\bnet['\"]?\)?\.(?:connect|Dial)",
    r"HTTP::Tiny|LWP::|IO::Socket|Net::HTTP|URI\.open|TCPSocket|TcpStream|reqwest|openStream",
    r"curl_exec|fsockopen|file_get_contents\(\s*['\"]http|['\"`](?:curl|wget)\b",
)
DECODES = any_of(
    r"(?:b(?:16|32|64|85)|a85|base64_|codecs\.|hex\.|Base64\.\w{0,16})[dD]ecode|decode_base64|decodebytes",
    r"a2b_|unhexlify|from_?[hH]ex|hex2bin|\batob\b|DecodeString|getDecoder|from_str_radix",
    r",\s*['\"](?:base64(?:url)?|hex)['\"]\s*\)|\b(?:un)?pack1?[ (]{1,3}['\"](?:H\*|C\*|m0?|u)['\"]",
    r"decompress|uncompress|[gG]unzip|[iI]nflate|marshal\.loads",
    r"from(?:CharCode|CodePoint)|\bchr\b|\bbytes\(\s*\[|\bbytes\([^()\n]{1,40}\^|(?:\\x[0-9a-fA-F]{2}){8}",
    r"rot_?13|n-za-m|\[::-1\]|\.reverse\(\)\s*\.join|\bstrrev\b|scalar reverse|\bunescape\(",
)
EVALUATES = any_of(
    r"(?<![\w.$>:-])(?:eval|exec|execfile|Function|loadstring)\b(?=\s*[($]|\s\w+(?:[.:(;\n]| \$))",
    r"\b(?:run(?:In\w+Context|_path)|vm\.Script|instance_eval|_compile)\s*\(|['\"](?:eval|exec)['\"][\])]\(",
)
RUNS = any_of(
    EVALUATES.pattern,
    r"\b(?:system|[pP]open|shell_exec|passthru|spawn(?:Sync)?|exec(?:File)?Sync|execFile|exec[lv]p?e?)\s*\(",
    r"\b(?:subprocess\.\w+|check_(?:output|call)|Command::new|exec\.Command|ProcessBuilder|exec_module)\(",
    r"\b(?:cp|child_process['\"]?\)?|getRuntime\(\))\.exec\(",
    r"(?<![\w.$])(?:system +(?=[$@\"'])|qx[({/])",  # Perl and Ruby need no brackets
)
READS = any_of(
    r"\b(?:open|input|load|argv|ARGV|args|environ|[gG]etenv|env|ENV|stdin|STDIN)\b|\b[rR]ead|<>",
    r"""\.json['"]|\bcheck_output\b|\.stdout\b""",
)
WRITES = re.compile(r"\b(?:[wW]rite\w*|appendFile\w*|urlretrieve|copyfileobj|pipe|file_put_contents)\s*\(")

_LOADS = any_of(RUNS.pattern, r"\bimport\b|\brequire\(")
_DISGUISED = any_of(r"""['"](?:exec|eval|system|constructor)['"]|__builtins__|\bglobal(?:This)?\[""")
"""An evaluator that is reached by its name as a string."""
BLOB = any_of(r"[\w+/=]{60}", r"(?:(?:\d{1,3}|0x\w\w),\s{0,8}){12}", r"(?:\\x\w\w){12}")

_REACH = 1500
"""How far, in characters, a variable is followed. Further on, the same name is likely another variable."""
_NEAR = 500
_STRING = re.compile(r"""["'`]([^"'`\s]{4,200}+)(?=["'`])""")
_ADDED = re.compile(r"""["']\s*+[+.]\s*+["']""")
_JOINED = re.compile(r"""["']\)?\s*+[,/+]\s*+["']""")
_BULK = re.compile(r"[\w+/=]{60,}+|(?:\d{1,3},\s{0,8}){16,}+")
_NAME = re.compile(r"[A-Za-z_]\w*")
_ASSIGNS = re.compile(
    r"\b(\w++)(?:, ?\w+)?(?:: (?:str|bytes|[A-Z&])[\w<>\[\]]*)?[ \t]*[+.:]?=(?![=>~])|\breturn\b"
)
_DEFINES = re.compile(r"\b(?:def|function|fn|func|sub)\s+(\w+)")
_RECEIVES = re.compile(r"\b(\w++)\)?\s*=>|function\s*\((\w+)|\bas (\w+)|\|(\w+)\|")
_BRACKET = re.compile(r"[(\[{]|[)\]}]|;|\n(?!\s*\.)")


def strings_in(code: str) -> list[str]:
    """The short strings in code, also as they are once added together or joined into a path."""
    views = (code, _ADDED.sub("", code), _JOINED.sub("/", code))
    return list(dict.fromkeys(text for view in views for text in _STRING.findall(view)))


def runs_what(text: str, source: re.Pattern[str]) -> Literal["directly", "indirectly"] | None:
    """How code runs a value that it got from `source`, if it does. Variables are followed by their names."""
    text = _BULK.sub("_", _ADDED.sub("", text))
    tainted: dict[str, list[tuple[int, int]]] = {}

    def is_tainted(at: int) -> bool:
        value = _expression(text, at)
        spans = (span for name in _NAME.findall(value) for span in tainted.get(name, ())[-50:])
        return bool(source.search(value)) or any(start <= at < end for start, end in spans)

    def taint(name: str, start: int, reach: int = _REACH) -> None:
        tainted.setdefault(name, []).append((start, start + reach))

    for found in source.finditer(text):
        for name in _receivers(text, found.start()):
            taint(name, found.start(), _NEAR)
    for found in _ASSIGNS.finditer(text):
        if is_tainted(found.end()):
            if found[1]:
                taint(found[1], found.start())
            elif names := _DEFINES.findall(text, max(found.start() - _NEAR, 0), found.start()):
                taint(names[-1], 0, len(text))
    if any(is_tainted(found.end() - found[0].endswith("(")) for found in RUNS.finditer(text)):
        return "directly"
    written = (found.start() for found in WRITES.finditer(text) if is_tainted(found.start()))
    if any(_LOADS.search(text, at, at + _NEAR) for at in written):
        return "indirectly"
    disguised = (found.start() for found in _DISGUISED.finditer(text))
    return (
        "indirectly" if any(source.search(text, max(at - _NEAR, 0), at + _NEAR) for at in disguised) else None
    )


def _receivers(text: str, at: int) -> Iterator[str]:
    """The parameters of the callbacks and blocks that a call at this place hands its result to."""
    for found in _RECEIVES.finditer(_expression(text, at)):
        yield found[found.lastindex or 0]


def _expression(text: str, start: int) -> str:
    """The text from `start` to the end of its statement."""
    depth = 0
    for found in _BRACKET.finditer(text, start, start + _NEAR):
        depth += (found[0] in "([{") - (found[0] in ")]}")
        if depth < 0 or (depth == 0 and found[0] in ";\n"):
            return text[start : found.start()]
    return text[start : start + _NEAR]
