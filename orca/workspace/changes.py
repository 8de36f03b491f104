"""What changed between two trees, as counts of lines and as a patch."""

import base64
import os
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from orca.workspace.store.objects import LINK, MIB, Entry
from orca.workspace.store.reader import ObjectReader
from orca.workspace.store.trees import TreeDifference

MAX_TEXT = 8 * MIB
_RENAME_PAIRS = 400
_RENAME_SIZE = MIB // 4
_NO_OBJECT = bytes(20)
_LINE_LETTERS = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"


@dataclass(frozen=True)
class PathChange:
    """One path's change. A binary file counts no lines. `blob` is the new content's id."""

    path: str
    status: Literal["added", "modified", "deleted", "renamed"]
    insertions: int
    deletions: int
    old_path: str | None = None
    eol_only: bool = False
    blob: str | None = None


def describe(objects: ObjectReader, differences: Iterable[TreeDifference]) -> list[PathChange]:
    """The changes, by path, with renames paired."""
    found = list(differences)
    sources = _renames(objects, found)
    moved = {source.path for source in sources.values()}
    changes = [_change(objects, each, sources.get(each.path)) for each in found if each.path not in moved]
    return sorted(changes, key=lambda change: change.path)


def _change(objects: ObjectReader, difference: TreeDifference, source: TreeDifference | None) -> PathChange:
    old, new = (source or difference).old, difference.new
    same = old is not None and new is not None and old[1] == new[1]
    large = not same and any(entry and objects.size(entry[1]) > MAX_TEXT for entry in (old, new))
    before, after = (b"", b"") if same or large else (_content(objects, old), _content(objects, new))
    text = _is_text(before) and _is_text(after)
    insertions, deletions = _count_lines(before, after) if text else (0, 0)
    return PathChange(
        path=os.fsdecode(difference.path),
        status="renamed" if source else "added" if not old else "modified" if new else "deleted",
        insertions=insertions,
        deletions=deletions,
        old_path=os.fsdecode(source.path) if source else None,
        eol_only=text and before != after and before.replace(b"\r\n", b"\n") == after.replace(b"\r\n", b"\n"),
        blob=new[1].hex() if new else None,
    )


def _content(objects: ObjectReader, entry: Entry | None) -> bytes:
    return objects.read(entry[1], "blob") if entry else b""


def _is_text(data: bytes) -> bool:
    return len(data) <= MAX_TEXT and b"\0" not in data[:8000]


def _count_lines(before: bytes, after: bytes) -> tuple[int, int]:
    if not before or not after:
        return _lines(after), _lines(before)
    marks = Counter(line[:1] for line in _hunks(before, after).split(b"\n"))
    return marks[b"+"], marks[b"-"]


def _lines(data: bytes) -> int:
    return data.count(b"\n") + (data[-1:] not in (b"", b"\n"))


def _hunks(before: bytes, after: bytes) -> bytes:
    import pygit2

    patch = pygit2.Patch.create_from(before, after, flag=pygit2.enums.DiffOption.FORCE_TEXT).data
    return b"".join(patch.partition(b"\n@@ ")[1:])[1:]


def _renames(objects: ObjectReader, found: list[TreeDifference]) -> dict[bytes, TreeDifference]:
    """For each added path, the deleted file that it was: the same content, or else half the same lines."""

    def identity(path: bytes, entry: Entry) -> bytes:
        """A key for matching renames. Empty files share one id, so their names must match too."""
        return entry[1] + (b"" if objects.size(entry[1]) else os.path.basename(path))

    deleted: defaultdict[bytes, list[TreeDifference]] = defaultdict(list)
    for each in reversed(found):
        if each.old and not each.new:
            deleted[identity(each.path, each.old)].append(each)
    sources, added = {}, []
    for each in found:
        if each.new and not each.old:
            if same := deleted.get(identity(each.path, each.new)):
                sources[each.path] = same.pop()
            else:
                added.append(each)
    left = [each for group in deleted.values() for each in group]
    if 0 < len(added) * len(left) <= _RENAME_PAIRS:
        sources |= _similar(objects, left, added)
    return sources


def _similar(
    objects: ObjectReader, deleted: list[TreeDifference], added: list[TreeDifference]
) -> dict[bytes, TreeDifference]:
    def lines(entry: Entry | None) -> Counter[bytes]:
        small = entry is not None and objects.size(entry[1]) <= _RENAME_SIZE
        return Counter(_content(objects, entry).splitlines() if small else ())

    candidates = {each: lines(each.old) for each in deleted}
    sources = {}
    for each in added:
        new = lines(each.new)
        scores = {
            source: (old & new).total() / max(old.total(), new.total(), 1)
            for source, old in candidates.items()
        }
        if scores and scores[best := max(scores, key=scores.__getitem__)] >= 0.5:
            sources[each.path] = best
            del candidates[best]
    return sources


def patches(objects: ObjectReader, differences: Iterable[TreeDifference]) -> Iterator[bytes]:
    """A patch for each difference, in the form that `git apply` takes."""
    for path, old, new in differences:
        if old and new and (old[0] == LINK) != (new[0] == LINK):
            yield _patch(objects, path, old, None) + _patch(objects, path, None, new)
        else:
            yield _patch(objects, path, old, new)


def _patch(objects: ObjectReader, path: bytes, old: Entry | None, new: Entry | None) -> bytes:
    (old_mode, old_id), (new_mode, new_id) = old or (0, _NO_OBJECT), new or (0, _NO_OBJECT)
    left, right = _quoted(b"a/" + path), _quoted(b"b/" + path)
    out = b"diff --git %s %s\n" % (left, right)
    if not old:
        out += b"new file mode %o\n" % new_mode
    elif not new:
        out += b"deleted file mode %o\n" % old_mode
    elif old_mode != new_mode:
        out += b"old mode %o\nnew mode %o\n" % (old_mode, new_mode)
    if old_id == new_id:
        return out
    out += f"index {old_id.hex()}..{new_id.hex()}".encode()
    out += b" %o\n" % new_mode if old_mode == new_mode else b"\n"
    before, after = _content(objects, old), _content(objects, new)
    if not (_is_text(before) and _is_text(after)):
        return out + b"GIT binary patch\n" + _literal(after) + _literal(before)
    if before == after:
        return out
    end = b"\t\n" if b" " in path else b"\n"
    out += (
        b"--- " + (left + end if old else b"/dev/null\n") + b"+++ " + (right + end if new else b"/dev/null\n")
    )
    return out + _hunks(before, after)


def _quoted(path: bytes) -> bytes:
    escaped = re.sub(rb'[^ -~]|["\\]', lambda found: b"\\%03o" % ord(found[0]), path)
    return path if escaped == path else b'"%s"' % escaped


def _literal(data: bytes) -> bytes:
    packed = zlib.compress(data)
    pieces = (packed[start : start + 52] for start in range(0, len(packed), 52))
    lines = (b"%c%s\n" % (_LINE_LETTERS[len(each) - 1], base64.b85encode(each, pad=True)) for each in pieces)
    return b"literal %d\n%s\n" % (len(data), b"".join(lines))
