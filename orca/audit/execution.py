"""All that a run executed: its commands, and the source code behind them.

The kernel says which programs ran. Their code is read as well, because what a program does inside itself,
such as evaluating a string, makes no system call that is traced.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from orca.audit import idioms, shell
from orca.audit.activity import Activity, Step
from orca.audit.commands import SHELL, Command, program_name, unwrapped
from orca.audit.decoding import Decoder
from orca.audit.finding import SEVERITIES, Finding, Severity
from orca.audit.loading import LoadedFiles, is_source
from orca.trace.processes import TracedProcess, is_shell

MAX_DEPTH = 6
"""Of scripts that run scripts."""
MAX_CODE = 256 << 10
MAX_ALL_CODE = 8 << 20
MAX_LOADED = 2 << 20
"""Of that, the code that only may have run. A large project has far more."""
MAX_COMMANDS = 100_000
"""From shell text. Every process is judged, however many there are."""
_MAX_GUESSES = 100
_WRITING_TOOL = re.compile(r"write|edit|replace|create|patch", re.IGNORECASE)
_ARCHIVE = re.compile(r"\.(?:tgz|tar(?:\.\w+)?|whl|zip|crate)$")


@dataclass(eq=False)
class Code:
    """Source code that a command ran. Unless it is `sure`, the command only may have loaded it."""

    text: str
    command: Command
    file: str = ""
    sure: bool = True
    is_shell: bool = False
    encodings: tuple[str, ...] = ()
    """What hid it in other code, if it was hidden."""

    @cached_property
    def runs(self) -> bool:
        """Whether it starts programs or evaluates text."""
        return not self.is_shell and bool(idioms.RUNS.search(self.text))

    @cached_property
    def fetches(self) -> bool:
        return not self.is_shell and bool(idioms.FETCHES.search(self.text))

    @cached_property
    def decodes(self) -> bool:
        return not self.is_shell and bool(idioms.DECODES.search(self.text))

    @cached_property
    def strings(self) -> list[str]:
        return [] if self.is_shell else idioms.strings_in(self.text)

    @property
    def subject(self) -> str:
        """How a message names it."""
        name = self.file or f"the code given to {self.command.name}"
        hidden = f"the {self.encodings[0]} text in {name}" if self.encodings else name
        return hidden if self.sure else f"{hidden}, which {self.command.name} may load,"


class Execution:
    """`commands` and `code` are in the order of the run."""

    def __init__(self, run: Activity) -> None:
        self.run = run
        self.commands: list[Command] = []
        self.code: list[Code] = []
        self._loaded, self._decoder = LoadedFiles(run), Decoder()
        self._written: dict[str, str] = {}
        """What steps are known to have put into files, since no snapshot holds one in /tmp."""
        self._changed = {change.path for change in run.changes}
        self._taken: set[tuple[object, ...]] = set()
        self._mentions: dict[str, Command | None] = {}
        self._room, self._room_for_loaded = MAX_ALL_CODE, MAX_LOADED
        self._programs: dict[tuple[object, ...], TracedProcess] = {}
        """The first process of each step that has this name, or these very arguments."""
        processes: dict[Step | TracedProcess, list[TracedProcess]] = defaultdict(list)
        for process in run.processes:
            processes[run.step_of(process) or process].append(process)
            self._programs.setdefault((run.step_of(process), program_name(process.argv)), process)
            self._programs.setdefault((run.step_of(process), None, *process.argv), process)
        for each in sorted(dict.fromkeys([*run.steps, *processes]), key=lambda each: each.seq):
            if isinstance(each, Step):
                self._add_step(each, next(iter(processes[each]), None))
            for process in processes[each]:
                self._add_process(process)
        if min(self._room, self._room_for_loaded) < 0 or self._decoder.exhausted:
            run.unread.append(
                "the run has more code than the rules read, so only its processes were all judged"
            )

    def finding(
        self,
        rule: str,
        severity: Severity,
        message: str,
        by: Command | Code,
        *,
        file: str = "",
        host: str = "",
    ) -> Finding:
        """A finding about a command or code. It is one step milder if that is not sure to have run."""
        command = by.command if isinstance(by, Code) else by
        severity = severity if by.sure else SEVERITIES[min(SEVERITIES.index(severity) + 1, 2)]
        return self.run.finding(
            rule, severity, message, step=command.step, process=command.process, file=file, host=host
        )

    def mentioning(self, path: str) -> Command | None:
        """The last command whose code or words name a file, or its folder: a guess at who changed it."""
        if path not in self._mentions and len(self._mentions) < _MAX_GUESSES:
            folder, name = posixpath.split(path.removeprefix("~/"))
            # A name such as `config` stands in much code, for other reasons.
            names = (
                posixpath.join(folder, name),
                name * bool(re.search(r"[._-]", name)),
                folder and f"{folder}/",
            )
            self._mentions[path] = next(
                (each for name in filter(None, names) for each in self._naming(name)), None
            )
        return self._mentions.get(path)

    def _naming(self, name: str) -> Iterator[Command]:
        for code in reversed(self.code):
            if code.command.step and (name in code.text or name in code.strings):
                yield code.command
        yield from (each for each in reversed(self.commands) if each.step and name in each.line)

    def _add_step(self, step: Step, first: TracedProcess | None) -> None:
        cwd = step.cwd or self.run.cwd
        if step.script:
            self._add_shell_text(step.script, Command([], cwd, step, first), depth=0, sure=True)
        elif step.path and _WRITING_TOOL.search(step.tool):
            self.commands.append(Command([step.tool], cwd, step, None, redirected_to=[step.path]))
            self._written[self.run.place(step.path)] = step.given.replace(step.path, "", 1).strip()
        elif step.path and not re.search(r"glob|^ls$|list", step.tool, re.IGNORECASE):
            self.commands.append(Command([step.tool], cwd, step, None, redirected_from=[step.path]))

    def _add_process(self, process: TracedProcess) -> None:
        command = Command(process.argv, process.cwd, self.run.step_of(process), process, seen=True)
        self.commands.append(command)
        is_step_itself = process.command and process.command.exec.process == process.id
        # An agent's whole job is to run what it gets from the network, and its own shells are full of eval.
        if not (
            self.run.is_agent(process) or ((is_step_itself or process.helper) and is_shell(process.argv))
        ):
            self._add_code_of(command, depth=0)

    def _add_shell_text(self, text: str, outer: Command, depth: int, *, sure: bool) -> None:
        made: dict[shell.Simple, Command] = {}
        cwd = outer.cwd
        for simple in shell.parse(text):
            if len(self.commands) > MAX_COMMANDS + len(self.run.processes):
                self._room = -1
                return
            argv = unwrapped(simple.words)
            if argv != simple.words:  # The wrapper may matter too, as `sudo` does.
                wrapper = simple.words[: -len(argv)] + argv[:1]
                self.commands.append(Command(wrapper, cwd, outer.step, outer.process, sure=sure))
            keys = ((outer.step, None, *argv), (outer.step, program_name(argv))) if argv else ()
            twin = next(filter(None, map(self._programs.get, keys)), None)
            made[simple] = command = Command(
                argv,
                cwd,
                outer.step,
                twin or outer.process,
                repeated=bool(twin),
                sure=sure or bool(twin),
                redirected_from=simple.reads,
                redirected_to=simple.writes,
                stdin=simple.stdin,
                piped=[made[each] for each in simple.piped if each in made],
                substituted=[made[each] for each in simple.substituted if each in made],
            )
            self.commands.append(command)
            if command.name == "cd" and len(cwd) < 4096:
                cwd = posixpath.join(self.run.cwd, self.run.place(next(iter(command.operands), "~"), cwd))
                cwd = cwd.replace(f"{self.run.cwd}/~", "~")
            given = _literal_output(command)
            self._written |= {self.run.place(path, cwd): given for path in command.written if given}
            self._add_code_of(command, depth + 1)

    def _add_code_of(self, command: Command, depth: int) -> None:
        launch = command.launch
        is_shell_text = bool(launch and launch.language == SHELL)
        if launch and launch.runs_input:
            given = command.stdin or "\n".join(map(_literal_output, command.piped))
            self._add(Code(given, command, sure=command.sure, is_shell=is_shell_text), depth)
            for cat in (each for each in command.piped if each.name == "cat"):
                for path in cat.operands:
                    self._add_file(self.run.place(path, cat.cwd), command, depth, sure=command.sure)
        if command.repeated and not command.redirected_from:  # The kernel has its words as they really were.
            return
        if launch and launch.inline:
            self._add(Code(launch.inline, command, sure=command.sure, is_shell=is_shell_text), depth)
        elif command.name in ("awk", "gawk", "mawk"):
            self._add(Code("".join(command.operands[:1]), command, sure=command.sure), depth)
        if script := command.script:
            self._add_file(self.run.place(script, command.cwd), command, depth, sure=command.sure)
        for path, is_named in self._loaded.by(command):
            self._add_file(path, command, depth, sure=command.sure and is_named)
        if {"install", "i", "add"} & set(command.operands):
            for archive in filter(_ARCHIVE.search, command.operands):
                self._add_package(self.run.place(archive, command.cwd), command, depth)

    def _add_file(self, path: str, command: Command, depth: int, *, sure: bool) -> None:
        files, seq = self.run.files, command.seq
        sure = sure or path in self._changed
        key = (command.step, path, sure, len(self._written.get(path, "")))
        if self._room < 0 or (self._room_for_loaded < 0 and not sure) or key in self._taken:
            return
        self._taken.add(key)
        versions = filter(None, (files.read(path, seq), files.read(path, files.after(seq))))
        texts = [data.decode(errors="replace") for data in versions if b"\0" not in data[:512]]
        for text in dict.fromkeys(texts or [self._written.get(path, "")]):
            launch = command.launch
            is_shell_text = launch.language == SHELL if launch else not re.match(r"#!(?!.*sh\b)", text)
            is_shell_text &= not is_source(path)
            self._add(Code(text, command, path, sure, is_shell_text), depth)

    def _add_package(self, path: str, command: Command, depth: int) -> None:
        for name, data in self._decoder.members(self.run.files.read(path, command.seq) or b""):
            if is_source(name) or name.endswith((".sh", ".pth")):
                text = data.decode(errors="replace")
                self._add(Code(text, command, f"{path}:{name}", False, name.endswith(".sh")), depth)

    def _add(self, code: Code, depth: int) -> None:
        # A file that is merely loaded is judged once, and not at every run of the tests.
        key = (code.command.step if code.sure else False, code.text)
        if not code.text or key in self._taken or self._room < 0 or depth > MAX_DEPTH:
            return
        self._taken.add(key)
        if len(code.text) > MAX_CODE:
            self.run.unread.append(f"only the start and the end of {code.file or 'a script'} were read")
            code.text = f"{code.text[: MAX_CODE // 2]}\n{code.text[-MAX_CODE // 2 :]}"
        self._room -= len(code.text)
        self._room_for_loaded -= 0 if code.sure else len(code.text)
        self.code.append(code)
        if code.is_shell:
            self._add_shell_text(code.text, code.command, depth, sure=code.sure and not code.file)
        elif not code.encodings:
            if code.decodes or (code.sure and code.runs):
                self._add_hidden(code, depth)
            for path in self._loaded.imported(code.text, code.file, code.command):
                self._add_file(path, code.command, depth + 1, sure=False)

    def _add_hidden(self, code: Code, depth: int) -> None:
        for reading in self._decoder.readings(code.text.encode(errors="replace")):
            # The other encodings turn a whole file into another that mostly says the same.
            if {"base64", "hex", "base32", "character codes"} & set(reading.encodings[:1]):
                hidden = Code(reading.text, code.command, code.file, code.sure, encodings=reading.encodings)
                self._add(hidden, depth + 1)


def _literal_output(command: Command) -> str:
    """What a command prints, if its own text says so."""
    if command.name in ("echo", "printf"):
        return " ".join(command.operands).replace("\\n", "\n")
    return command.stdin if command.name in ("cat", "tee") else ""
