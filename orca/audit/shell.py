"""Split shell text into simple commands, and say which feeds which. Nothing is run, and any text is taken.

The kernel sees neither builtins, redirections and pipes, nor a command whose program is missing.
"""

import re
from dataclasses import dataclass, field

MAX_NESTING = 16
_MAX_EXPANSION = 1 << 20
_TOKEN = re.compile(
    r"""(?P<space>[ \t\r]+|\\\n)
      | (?P<open>\$\(|[<>]\(|`)
      | (?P<here><<-?[ \t]*\\?['"]?(?P<mark>[^\W\d][\w.-]*)['"]?)
      | (?P<redirect>[0-9&]?(?:<<<|>>|>&|<&|<>|>\||[<>]))
      | (?P<end>\|\||&&|\|&?|[;&\n()])
      | \$?'(?P<single>[^']*)'?
      | (?P<quote>")
      | \\(?P<escaped>.)
      | (?P<plain>[^\s'"`\\$;&|<>()]+|.)""",
    re.VERBOSE | re.DOTALL,
)
_QUOTED = re.compile(
    r"""(?P<open>\$\(|`)|(?P<quote>")|\\(?P<escaped>["$`\\])|(?P<plain>[^"`\\$]+|.)""", re.DOTALL
)
_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)\})")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
_KEYWORDS = frozenset(
    ("if", "then", "elif", "else", "while", "until", "do", "!", "{", "}", "export", "local")
)


@dataclass(eq=False)
class Simple:
    """A simple command, with its quotes removed and the variables that the text itself sets filled in."""

    words: list[str] = field(default_factory=list)
    reads: list[str] = field(default_factory=list)
    writes: list[str] = field(default_factory=list)
    stdin: str = ""
    """Its here-documents and here-strings."""
    piped: list["Simple"] = field(default_factory=list)
    """The commands whose output is its input."""
    substituted: list["Simple"] = field(default_factory=list)
    """The commands whose output is among its words."""


def parse(text: str) -> list[Simple]:
    """List the commands so that each comes after those that feed it."""
    parser = _Parser(text)
    parser.script(closer="", depth=0)
    return parser.commands


class _Parser:
    def __init__(self, text: str) -> None:
        self.commands: list[Simple] = []
        self._text, self._at, self._expanded = text, 0, 0
        self._variables: dict[str, tuple[str, list[Simple]]] = {}
        self._documents: list[tuple[str, Simple]] = []

    def script(self, closer: str, depth: int) -> list[Simple]:
        """Read commands up to `closer`, and return those of this level."""
        level: list[Simple] = []
        command, redirect, group = Simple(), "", list[Simple]()
        while token := _TOKEN.match(self._text, self._at):
            kind = token.lastgroup
            if token[0] == closer:
                self._at = token.end()
                break
            if kind == "plain" and token[0].startswith("#"):
                self._at = (self._text.find("\n", self._at) + 1 or len(self._text) + 1) - 1
            elif kind not in ("space", "here", "redirect", "end"):
                self._add(command, redirect, self._word(command, closer, depth))
                redirect = ""
            else:
                self._at = token.end()
                if kind == "here":
                    self._documents.append((token["mark"], command))
                elif kind == "redirect":
                    redirect = token[0]
                elif token[0] == "(" and depth < MAX_NESTING:
                    if command.words:  # a function's name
                        command = Simple()
                    group = self.script(")", depth + 1)
                    level += group
                elif kind == "end" and (token[0] != "\n" or command.words or not command.piped):
                    command.piped += group
                    level += self._finish(command)
                    command, group = Simple(piped=[command] if token[0] in ("|", "|&") else []), []
                if token[0] == "\n":
                    self._read_documents()
        command.piped += group
        return level + self._finish(command)

    def _word(self, command: Simple, closer: str, depth: int) -> str:
        pieces, quoted = [], False
        while token := (_QUOTED if quoted else _TOKEN).match(self._text, self._at):
            kind = token.lastgroup
            if kind in ("space", "here", "redirect", "end") or (token[0] == closer and not quoted):
                break
            self._at = token.end()
            if kind == "quote":
                quoted = not quoted
            elif kind == "open" and depth < MAX_NESTING:
                command.substituted += self.script("`" if token[0] == "`" else ")", depth + 1)
                pieces.append("$()")
            else:
                pieces.append(token[kind or 0])

        def value(found: re.Match[str]) -> str:
            text, sources = self._variables.get(found[1] or found[2], (found[0], []))
            command.substituted += sources
            self._expanded += len(text)
            return text if self._expanded <= _MAX_EXPANSION else found[0]

        return _VARIABLE.sub(value, "".join(pieces))

    def _add(self, command: Simple, redirect: str, word: str) -> None:
        if redirect.endswith("<<<"):
            command.stdin += word
        elif redirect.endswith("&") and (word.isdigit() or word == "-"):
            pass
        elif redirect:
            (command.writes if ">" in redirect else command.reads).append(word)
        elif not command.words and (assigned := _ASSIGNMENT.fullmatch(word)):
            self._variables[assigned[1]] = assigned[2], command.substituted[-MAX_NESTING:]
        elif command.words or word not in _KEYWORDS:
            command.words.append(word)

    def _finish(self, command: Simple) -> list[Simple]:
        if command.words[:1] == ["for"] and command.words[3:]:
            self._variables[command.words[1]] = command.words[3], command.substituted[-MAX_NESTING:]
        if not (command.words or command.reads or command.writes or command.piped):
            return []
        self.commands.append(command)
        return [command]

    def _read_documents(self) -> None:
        for mark, command in self._documents:
            end = re.compile(rf"^\t*{re.escape(mark)}$", re.MULTILINE).search(self._text, self._at)
            command.stdin += self._text[self._at : end.start() if end else None]
            self._at = end.end() if end else len(self._text)
        self._documents.clear()
