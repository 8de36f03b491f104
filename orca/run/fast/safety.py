"""Decide from a command's record whether a fork may skip it. Whatever is in doubt runs again."""

import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from orca.base.globs import CACHES, matcher
from orca.replay.stored_run import StoredRun
from orca.run.fast.effects import SLOW_MS, hashed, is_record
from orca.trace.commands import ShellCommand, shell_commands
from orca.trace.events import FsSnapshot, ShellResult, ToolCallEvent
from orca.trace.notes import ShellEffects, ShellInput
from orca.trace.processes import process_tree, tracing_gap

_MAY_MOVE = re.compile(r"(?:^|[\s;&|({])(?:cd|pushd|popd|source|\.)(?:[\s;]|$)")


class Unsafe(Exception):
    """A command must run again. The text says why."""


@dataclass(frozen=True)
class Answer:
    """What a command printed and changed. Paths are absolute, as the sandbox has them."""

    command: ShellCommand
    output: tuple[int, str, str]
    """Its exit code, stdout and stderr."""
    duration_ms: int
    files: list[str]
    """Those that it wrote."""
    folders: dict[str, list[int]]
    """Those that it changed, each with the hashes of the names that it left there."""


class RecordedCommands:
    """The slow commands of a run. Each is handed out once."""

    def __init__(self, run: StoredRun) -> None:
        self._run, self._trace = run, run.trace
        self._commands = shell_commands(run.trace)
        self._effects = {cause: note for note in run.trace.of(ShellEffects) for cause in note.causes}
        self._by_turn: dict[int, list[ShellCommand]] = {}
        for command in self._commands:
            self._by_turn.setdefault(command.exec.turn, []).append(command)
        self._taken: set[int] = set()

    def take(self, turn: int, text: str, cwd: str) -> Answer | None:
        """The answer to a live command, or None if it repeats no slow one. Raises `Unsafe`."""
        for command in self._by_turn.get(turn, ()):
            seq, result = command.exec.seq, command.result
            if (command.text, command.exec.cwd) == (text, cwd) and seq not in self._taken:
                self._taken.add(seq)
                if result and (seq in self._effects or (result.duration_ms or 0) >= SLOW_MS):
                    return self._answer(command, result)
                break
        return None

    def trees_to_restore(
        self, answer: Answer, present: Mapping[str, Sequence[str] | None]
    ) -> tuple[str, str] | None:
        """The trees before and after the command, or None if it changed no file. Raises `Unsafe`.

        `present` has the names that are now in each of the answer's folders, or None if it is missing.
        """
        deleted, made = [], []
        for folder, left in answer.folders.items():
            if (names := present[folder]) is None:
                made.append(folder)
            else:
                gone = set(hashed(names)) - set(left)
                deleted += [posixpath.join(folder, name) for name in names if hashed([name])[0] in gone]
        if not (answer.files or deleted or made):
            return None
        before, after = self._trees_around(answer.command)
        shadow, prefix, is_cache = self._run.shadow, f"{self._run.workdir}/", matcher(CACHES)
        differing = {prefix + path for path in shadow.differing(after, shadow, before) if not is_cache(path)}
        kept = {prefix + path for path, _, _ in shadow.files(after)}
        unkept = [path for path in answer.files if path not in kept]
        unkept += [folder for folder in made if not any(path.startswith(f"{folder}/") for path in differing)]
        if unkept:
            telling = min(unkept, key=lambda path: not path.startswith(prefix))
            raise Unsafe(f"it changed {telling.removeprefix(prefix)}, which no snapshot can restore")
        if extra := sorted(set(deleted) - differing):  # or the recording never had it
            raise Unsafe(f"it may have deleted {extra[0].removeprefix(prefix)}, which no snapshot shows")
        if differing - {*answer.files, *deleted}:
            raise Unsafe("something else changed files in the same turn")
        return before, after

    def _answer(self, command: ShellCommand, result: ShellResult) -> Answer:
        effects = self._effects.get(command.exec.seq)
        if effects is None or effects.problem:
            raise Unsafe(effects.problem if effects else "its effects were not recorded")
        self._check_company(command, result)
        self._check_folder(command)
        output, changes = self._trace.payload(result) or {}, self._trace.payload(effects)
        if not (isinstance(output, dict) and is_record(changes, int)):
            raise Unsafe("its record is malformed")
        stdout, stderr = (str(output.get(name, "")).encode(errors="replace") for name in ("stdout", "stderr"))
        whole = (len(stdout), len(stderr)) == (result.stdout_bytes, result.stderr_bytes)
        if result.unseen or result.truncated or result.redacted or not whole:
            raise Unsafe("its output was not kept whole")
        if result.signal or result.outlived_agent or result.exit_code not in range(256):
            raise Unsafe("it did not end by itself")
        printed = (result.exit_code or 0, stdout.decode(), stderr.decode())
        return Answer(command, printed, effects.duration_ms, changes["files"], changes["folders"])

    def _check_company(self, command: ShellCommand, result: ShellResult) -> None:
        """A command that dealt with anything else may have changed it, or only waited for it."""
        began = command.exec.seq
        others = (other for other in self._commands if other is not command and other.exec.seq < result.seq)
        if result.turn != command.exec.turn or any(not o.result or o.result.seq > began for o in others):
            raise Unsafe("it ran beside another command or a model call")
        if any(note.seq < began for note in self._trace.of(ShellInput)):
            raise Unsafe("a long-lived shell may have had jobs running")
        if self._connecting is None:
            raise Unsafe("its processes were not traced")
        if began in self._connecting:
            raise Unsafe("it opened a connection")

    def _check_folder(self, command: ShellCommand) -> None:
        """An agent may keep the folder that a shell ended in. Only the next command shows which that was."""
        following = next((other for other in self._commands if other.exec.seq > command.exec.seq), None)
        if following.exec.cwd != command.exec.cwd if following else _MAY_MOVE.search(command.text):
            raise Unsafe("it may have moved the agent to another folder")

    def _trees_around(self, command: ShellCommand) -> tuple[str, str]:
        seq, turn, snapshots = command.exec.seq, command.exec.turn, self._trace.of(FsSnapshot)
        if (
            len(self._by_turn[turn]) > 1
            or sum(call.turn == turn for call in self._trace.of(ToolCallEvent)) > 1
        ):
            raise Unsafe("it changed files in a turn with other tools")
        before = next((each for each in reversed(snapshots) if each.seq < seq), None)
        after = next((each for each in snapshots if each.seq > seq), None)
        if not (before and after and all(self._run.shadow.has(each.tree) for each in (before, after))):
            raise Unsafe("no snapshot has its changes")
        return before.tree, after.tree

    @cached_property
    def _connecting(self) -> set[int] | None:
        """The commands in which any process tried to connect, by seq. None if that is not known."""
        if tracing_gap(self._trace):
            return None
        return {each.command.exec.seq for each in process_tree(self._trace) if each.connects and each.command}
