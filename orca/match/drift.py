"""Patterns for text that changes between runs of any agent, such as dates, durations and ids."""

from dataclasses import dataclass

from orca.redact.placeholder import PLACEHOLDER


@dataclass(frozen=True, slots=True)
class Drift:
    """A regular expression, within one line, whose group 1 (or whole match) may vary between runs.

    `maps` marks a run-specific id, which recorded replies must have swapped for the live one.
    `in_prompts` is False where a user could mean the value: "wait 30s" is not "wait 60s".
    """

    name: str
    pattern: str
    maps: bool = False
    in_prompts: bool = True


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

# Where two overlap, the earlier wins.
COMMON = (
    Drift("image", r"^\[image \S+ sha256:(\w+)\]$"),  # an image, as outline.py writes it
    Drift("uuid", rf"(?<![0-9A-Za-z]){UUID}(?![0-9A-Za-z])", maps=True),
    Drift("id", r"\b(?:toolu|call|msg|req|resp|chatcmpl)[_-](?=[A-Za-z]{0,63}\d)[A-Za-z0-9]{20,64}\b"),
    Drift("kernel", r"\b(?:Linux|Darwin)[ -](?:version |[\w.-]{1,64} )?(\d+\.\d+\.\d+[\w.+~-]*)"),
    Drift("kernel", r"#\d+\S{0,40} SMP\b[^\n<]{0,120}"),
    Drift("date", _DATE),
    Drift("time", rf"(?<![\w:.]){_MINUTES}(?:{_SECONDS}{_AM_PM}?|{_AM_PM}){_ZONE}?(?![\d:])"),
    Drift("time", rf"(?<![\w:.]){_MINUTES}(?![\d:])", in_prompts=False),
    Drift("time", r"\b(?:1[6-9]|2[01])\d{8}(?:\d{3}|\.\d+)?\b", in_prompts=False),
    Drift("duration", rf"\b(?i:in|took|elapsed|time|duration):? {{1,8}}(\d+\.\d+{_UNIT})"),
    Drift("duration", rf"(?<![\w.])(?:\d+m ?)?\d+(?:\.\d+)?{_UNIT}", in_prompts=False),
    Drift("duration", r"duration_ms\W{1,3}(\d+(?:\.\d+)?)"),
    Drift("address", r"\bat (0x[0-9a-f]{8,16})\b"),
    Drift("process id", r"\b(?i:pid)[ :=]{1,2}(\d+)\b", in_prompts=False),
    Drift("temporary name", r"/(tmp\.[A-Za-z0-9]{10}|tmp[a-z0-9_]{8})\b", maps=True, in_prompts=False),
    # A commit that the agent makes has another time in replay, and so another hash.
    Drift("commit", r"^\[\S+ (?:\(root-commit\) )?([0-9a-f]{7,40})\] ", maps=True),
    Drift("commit", r"^commit ([0-9a-f]{40})\b", maps=True),
    Drift("commit", r"^((?![a-f]+ |\d+ )[0-9a-f]{7,12}) (?=\S)", maps=True, in_prompts=False),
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
