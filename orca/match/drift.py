"""Patterns for text that changes between runs of any agent, such as dates, durations and ids."""

from dataclasses import dataclass, replace

from orca.redact.placeholder import PLACEHOLDER


@dataclass(frozen=True, slots=True)
class Drift:
    """A regular expression, within one line, whose group 1 (or whole match) may vary between runs.

    `maps` marks a run-specific id, which recorded replies must have swapped for the live one.
    `in_prompts` is False where a user could mean the value: "wait 30s" is not "wait 60s".
    `cue` is for an id that is a short number. It is swapped only where this pattern matches the text
    around it, with a NUL character in the number's place.
    """

    name: str
    pattern: str
    maps: bool = False
    in_prompts: bool = True
    cue: str = ""


def _one_of(words: str) -> str:
    return "(?i:{})".format("|".join(words.split()))


# English, German, French, Spanish, Portuguese, Italian, Dutch, Swedish, Polish and Russian.
_MONTH = _one_of("""
    jan(?:uary?|uari|v|vier|eiro)? feb(?:ruary?|ruari|rero|braio)? f[eé]v(?:r|rier|ereiro)?
    m[aä]r(?:ch|z|s|zo|ço|ca)? a[pbv]r(?:il|ile)? ma[yij][oa]? jun(?:e|i|io|ho)? jul(?:y|i|io|ho)?
    aug(?:ust|ustus|usti)? ago(?:sto)? sep(?:t|tember|tembre|tiembre)? set(?:embro|tembre)?
    o[ck]t(?:ober|obre|ubre)? nov(?:ember|embre|iembre|embro)? d[eéi][cz](?:ember|embre|iembre|embro)?
    ene(?:ro)? gen(?:naio)? maart mrt mag(?:gio)? giu(?:gno)? juin juil(?:let)? lug(?:lio)? août
    ott(?:obre)? out(?:ubro)? stycznia lutego kwietnia czerwca lipca sierpnia września października
    listopada grudnia (?:янв|фев|мар|апр|мая|июн|июл|авг|сен|окт|ноя|дек)\\w{0,5}
""")
_WEEKDAY = _one_of("""
    (?:mon|tues?|wed(?:nes)?|thu(?:rs)?|fri|sat(?:ur)?|sun)(?:day)? mo di mi do fr sa so mittwoch
    \\w{2,7}[dt]ag (?:lun|mar|mer|jeu|ven|sam|dim)(?:\\w{0,3}d[iì]|anche)? lunes martes miércoles jueves
    viernes s[aá]ba[dt]o domingo domenica giovedì \\w{5,7}-feira poniedziałek wtorek środa czwartek piątek
    sobota niedziela понедельник вторник среда четверг пятница суббота воскресенье
""")
_DAY = r"(?:[0-2]?\d|3[01])"
_YEAR = r"(?:19|20)\d\d"
_ZONE = r"(?:Z| ?[+-]\d\d:?\d\d| (?:UTC|GMT|[A-Z]{1,3}[SDE]T)\b)"
_AM_PM = r"(?:[ \u202f]?[AaPp][Mm]\b)"
_SECONDS = r"(?::[0-5]\d(?:[.,]\d{1,9})?)"
_MINUTES = r"[0-2]?\d:[0-5]\d"
_CLOCK = rf"{_MINUTES}{_SECONDS}?{_AM_PM}?{_ZONE}?"
_DATES = (
    rf"{_YEAR}[-/.][01]?\d[-/.]{_DAY}",
    rf"{_DAY}[-/.]{_DAY}[-/.]{_YEAR}",
    rf"{_DAY}/{_DAY}/\d\d",
    rf"{_YEAR} ?[年년] ?[01]?\d ?[月월] ?{_DAY} ?[日일](?: ?(?:.曜日|星期.|.요일))?",
    rf"{_DAY}(?:\.|st|nd|rd|th|er)?[ /-](?:de |of )?{_MONTH}\.?,?[ /-](?:de )?{_YEAR}",
    rf"{_MONTH}\.?  ?{_DAY}(?:st|nd|rd|th)?,? (?: ?{_YEAR}|{_CLOCK}(?: {_YEAR})?)",
)
_DATE = (
    rf"(?<![0-9A-Za-z])(?:{_WEEKDAY}\.?,? (?:den )?)?(?:{'|'.join(_DATES)})(?:(?:T|,? | at ){_CLOCK})?(?!\d)"
)
_UNIT = r" ?(?:[nuµm]?s|secs?|seconds?|milliseconds?)\b"

UUID = r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
SECRET = Drift("secret", f"({PLACEHOLDER.pattern})", maps=True)

_PID_CUE = "|".join(
    (
        r"\b(?:kill|wait|disown|pstree|ps) +(?:(?:-\w+|--|[A-Z]+|\d+) +)*(?<!-[sn] )[\"']?\0(?! ?(?:s|min))",
        r"\bkill +(?:-\w+|--) +-\0",
        r"\b(?:kill|killpg|waitpid|Process)\(\0",
        r"\b(?:ps|lsof|strace|top|gdb|pgrep|pkill|renice)\b[^;&|\n]* -\w*[pP] ?[\d,]*\0",
        r"\bps\b[^;&\n]*\| *grep +(?:-\w+ +)*[\"'^]*\0",
        r"(?i:(?<![a-z])(?:p?pids?|pgid|process(?:[ _]?id)?))(?:[\"'`:=\[( \\]{1,5}| is )\0",
        r"/proc/\0",
        r"\b(\w+)(?:=[\"']?| in [\d ]*)\0[\s\S]*\b(?:kill|wait|ps)\b[^;\n]*\$\{?\1\b",
    )
)
_LOCAL = r"(?:localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1?\])"
_PORT_CUE = "|".join(
    (
        rf"(?:{_LOCAL}[\"',:/ ]{{1,4}}|//[\w.-]+:|[\s*]:|-i ?:|(?i:tcp):)\0",
        r"(?:(?i:(?<![a-z])port)[\"'`:=( \\]{1,5}|Port[:= ]+|-p ?|http\.server )\0",
        r"\0/(?:tcp|udp)|\b(?:ss|netstat|lsof)\b[^;&\n]*\| *grep [^|;&\n]*\0",
    )
)
_SIZE = r"[\d.]+ ?[kKMGT]?i?B?"
_MODE = r"[r-][w-][xsS-]"

PID = Drift(
    "process id", r"(?:\b|_)(?i:p?pid|pgid)[\"':= \\]{1,5}(\d+)\b", maps=True, in_prompts=False, cue=_PID_CUE
)
PORT = Drift(  # the range from which the system picks a free port
    "port",
    rf"(?:{_LOCAL}[:\"', ]{{1,3}}|\*:|(?i:\bport)[\"':= ]{{1,4}})(3[2-9]\d{{3}}|[4-6]\d{{4}})\b",
    maps=True,
    in_prompts=False,
    cue=_PORT_CUE,
)


def _in_output(name: str, *patterns: str) -> list[Drift]:
    return [Drift(name, pattern, in_prompts=False) for pattern in patterns]


# Where two overlap, the earlier wins.
COMMON = (
    Drift("image", r"^\[image \S+ sha256:(\w+)\]$"),  # an image, as outline.py writes it
    Drift("uuid", rf"(?<![0-9A-Za-z]){UUID}(?![0-9A-Za-z])", maps=True),
    Drift("id", r"\b(?:toolu|call|msg|req|resp|chatcmpl)[_-](?=[A-Za-z]{0,63}\d)[A-Za-z0-9]{20,64}\b"),
    Drift("temporary name", r"/pre-commit/(patch\d{10}-\d+)", maps=True),  # its stash of unstaged files
    Drift("kernel", r"\b(?:Linux|Darwin)[ -](?:version |[\w.-]{1,64} )?(\d+\.\d+\.\d+[\w.+~-]*)"),
    Drift("kernel", r"#\d+\S{0,40} SMP\b[^\n<]{0,120}"),
    # These come before dates and times, since they span the columns of a listing. The first is for ps.
    *(
        replace(PID, pattern=pattern)
        for pattern in (
            r"^(?:\S+ )? *(\d+) +(?:\d+\.\d +\d+\.\d +\d|\d+ +\d+ \d\d:\d\d |(?:\?|pts/\d+) +\S*\d:\d\d)",
            r"^\[\d+\][-+]? +(\d+)\b",  # jobs -l
            r"\bline \d+: +(\d+) (?:Terminated|Killed|Hangup|Aborted|Segmentation)",
            r"(?:\(node:|\bprocess \[|\] \[(?=\d+\] \[[A-Z])|^thread '[^'\n]*' \()(\d+)[])]",
        )
    ),
    *_in_output(
        "resource use",
        r"^\S+ +\d+( +\d+\.\d +\d+\.\d +\d+ +\d+ \S+ +\S+) ",  # ps aux
        r"^\S+ +\d+( +\d+ +\d+) \d\d:\d\d ",  # ps -ef
        r"^\S+((?: +[\d.]+[KMGT]?){3} +\d+%) /",  # df
        r"^(?:Mem|Swap):((?: +[\d.]+[KMGT]?i?B?){3,})",  # free
        r"\bup ([^\n]{1,60}load average: .*)",
        r"\b(\d+%) ?(?i:cpu)\b",
    ),
    # A snapshot keeps a file's content and whether its owner may run it, and no more.
    *_in_output(
        "file metadata",
        r"^total (\d+(?:\.\d)?[KMG]?)(?:\\n|\\r\\n|\r)?$",
        rf"^d({_MODE}.{{6}}[.+@]? +\d+ \S+ +\S+ +[\d.]+[KMG]?) ",
        rf"^[-l]{_MODE}(.{{6}}[.+@]? +\d+ \S+ +\S+) +\d",
        r"^Device: (.*Links: \d+)",
    ),
    Drift("date", _DATE),
    Drift(
        "date", rf"(?<![0-9A-Za-z]){_YEAR}[01]\d[0-3]\d[-_T]?[0-2]\d[0-5]\d[0-5]\d(?!\d)", in_prompts=False
    ),
    Drift("time", rf"(?<![\w:.]){_MINUTES}(?:{_SECONDS}{_AM_PM}?|{_AM_PM}){_ZONE}?(?![\d:])"),
    *_in_output(
        "time",
        rf"(?<![\w:.]){_MINUTES}(?![\d:])",
        r"(?<![0-9A-Za-z])(?:1[6-9]|2[01])\d{8}(?:(?:\d{3}){1,3}|\.\d+)?(?![0-9A-Za-z])",
        r"\b(?:\d+ (?:second|minute|hour|day|week|month|year)s?,? ){1,2}ago\b",
    ),
    Drift("duration", rf"\b(?i:in|took|elapsed|time|duration):? {{1,8}}(\d+\.\d+{_UNIT})"),
    # Whole seconds are more often a setting than a measurement, so they need a word that says which.
    *_in_output(
        "duration",
        rf"(?<![\w.])(?:(?:\d+h ?)?\d+m(?:in)? ?\d+(?:\.\d+)?{_UNIT}|\d+\.\d+{_UNIT}|\d+ ?[nuµm]s\b)",
        rf"(?:\b(?i:in|took|after|elapsed|time|duration|estimated|eta):? {{1,8}}|[(\[])(\d+(?:{_UNIT}|m\b))",
        r"^ok +\t\S+\t(\(cached\))",  # go test
        r"^(?:real|user|sys)\s+(\d+\.\d+)",
        r"(?<![\w.])([\d:.]+)(?:user|system|elapsed)\b",
    ),
    Drift("duration", r"duration_ms\W{1,3}(\d+(?:\.\d+)?)"),
    *_in_output("speed", rf"(?<![\w.])(?:{_SIZE}|[\d.,]+ ?(?:it|ops|req|files))/s(?:ec)?\b"),
    *_in_output("seed", r"(?i:randomly-seed=|random seed:? |with seed |--seed[ =])(\d+)"),
    Drift("address", r"\bat (0x[0-9a-f]{8,16})\b"),
    *_in_output(
        "address", r"\b0x0{0,4}(?:[5-7][0-9a-f]{11}|ffff[0-9a-f]{8}|aaaa[0-9a-f]{8}|c000[0-9a-f]{6})\b"
    ),
    PID,
    PORT,
    Drift("temporary name", r"/(tmp\.[A-Za-z0-9]{10}|tmp[a-z0-9_]{8})\b", maps=True, in_prompts=False),
    Drift("commit", r"^\[\S+ (?:\(root-commit\) )?([0-9a-f]{7,40})\] ", maps=True),
    Drift("commit", r"^commit ([0-9a-f]{40})\b", maps=True),
)

# Lines that report how far a tool has come. How many there are depends on its speed and its caches.
PROGRESS = "|".join(
    (
        r"[━█▏▎▍▌▋▊▉░▒▓]{3}|\d%\|[ #\d█▏▎▍▌▋▊▉]+\||^\W{0,9}[\u2800-\u28ff]",
        r"\[[=#]*>? +\] +\d+[%/]|\[=+>? *\] +\d+[%/]",
        r"^ +(?:Compiling|Checking|Fresh|Documenting|Download(?:ing|ed)) [\w-]+ v\d",
        r"^ +Blocking waiting for file lock",
        r"^(?:remote: )?(?:\w+ (?:objects|deltas)|Updating files): +\d+%",
        r"^ *\d+ +[\d.]+[kMG]?(?: +[\d.]+[kMG]?){6} +[-\d:]{7,8} ",  # curl
        r"^\[notice\] (?:A new release of pip|To update, run)",
    )
)

# Fields that label a request and do not shape its answer.
VOLATILE_FIELDS = (
    "client_metadata",
    "metadata.idempotency_key",
    "metadata.request_id",
    "metadata.session",
    "metadata.session_id",
    "metadata.timestamp",
    "metadata.trace_id",
    "metadata.user_id",
    "prompt_cache_key",
    "safety_identifier",
    "stream_options",
    "user",
)
