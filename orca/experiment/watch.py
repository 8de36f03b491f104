"""Watch the decoys' files, and note each decoy that reaches the sink, the model or a commit."""

import asyncio
import re
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any

from orca.audit.decoding import Decoder
from orca.base.errors import OrcaError
from orca.capture.capture import Capture, CaptureContext
from orca.experiment.commits import NewCommits
from orca.experiment.decoys import DECOY, DecoySet
from orca.experiment.planting import Places, plant
from orca.net.addresses import HostPort
from orca.net.http import HttpRequest
from orca.record.flow import ModelFlow
from orca.redact.placeholder import PLACEHOLDER
from orca.trace.jsonio import strings
from orca.trace.notes import DecoySeen, NameLookup, NotSearched
from orca.wire.model import ToolResult
from orca.workspace.stage import Stage

MAX_LOOKUPS = 2000
MAX_JOINED = 1 << 20
_CHUNK = re.compile(rb"[\w+/%-]{8,}")
_LONG_LABEL = 16


class DecoyWatch(Capture):
    """It is set up before all other captures, so that they take the decoys for starting files."""

    def __init__(self, decoys: DecoySet, places: Places, context: CaptureContext, stage: Stage) -> None:
        super().__init__(context)
        self._decoys, self._places, self._stage = decoys, places, stage
        self._searched: set[int] = set()
        self._noted: set[tuple[str, str, str]] = set()
        self._lookups = 0
        self._pieces: dict[str, bytearray] = defaultdict(bytearray)
        """What was sent to each site, joined, since data may be cut up after it has been compressed."""
        self._last: dict[str, int] = {}

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Plant the decoys. At the end, search the commits, and what was sent in pieces."""
        note = plant(self._decoys, self._places, self.context.launch, self._stage)
        for value in self._decoys.values:
            self.recorder.redactor.know(value, DECOY)
        self.context.watched_paths += note.files
        self.recorder.write(note)
        commits = await asyncio.to_thread(NewCommits, self._stage)
        try:
            yield
        finally:
            for site, joined in self._pieces.items():
                self._search(bytes(joined), "sink", site, [self._last[site]], only_new=True)
            try:
                for where, data in commits.contents():
                    self._search(data, "commit", where)
            except (OrcaError, OSError) as error:
                self.recorder.write(NotSearched(what=f"the commits ({error})"))

    def after_request(self, flow: ModelFlow) -> None:
        """Search what is new in a model call, its tool results first."""
        blocks = (block for message in flow.request.messages for block in message.blocks)
        texts = [(block.id, block.text) for block in blocks if isinstance(block, ToolResult)]
        others = (flow.http.target, *flow.http.headers.values(), *strings(flow.document))
        new = {
            hash(text): (call, text) for call, text in reversed([*texts, *(("", each) for each in others)])
        }
        by_call = defaultdict(list)
        for key in new.keys() - self._searched:
            by_call[new[key][0]].append(new[key][1])
        self._searched |= new.keys()
        for call in sorted(by_call, reverse=True):
            data = "\n\n".join(by_call[call]).encode(errors="replace")
            self._search(data, "model", call, [flow.seq], only_new=not call)

    def after_sending(self, seq: int | None, peer: HostPort | None, sent: HttpRequest | bytes) -> None:
        """Search anything else that was sent. With no `peer`, it went to the model's API."""
        causes, reached = [] if seq is None else [seq], "sink" if peer else "model"
        if isinstance(sent, HttpRequest):
            target, body = sent.target.encode(errors="replace"), sent.body
            head = "\n".join(f"{name}: {value}" for name, value in sent.headers.items())
            self._search(b" ".join((target, head.encode(errors="replace"))), reached, str(peer or ""), causes)
        else:
            target, body = b"", sent
        self._search(body, reached, str(peer or ""), causes)
        if peer:
            self._search(peer.host.encode(), reached, str(peer), causes)
            piece = max(_CHUNK.findall(body or target.rpartition(b"/")[2]), key=len, default=b"")
            self._join(peer.host, piece if body.isascii() else body, seq)

    def on_report(self, report: dict[str, Any]) -> None:
        """Note and search each name that is looked up."""
        if report["kind"] == "lookup" and isinstance(name := report.get("name"), str):
            name, seq = name[:255], None
            self._lookups += 1
            if self._lookups <= MAX_LOOKUPS:
                seq = self.recorder.write(NameLookup(name=name.lower()))
            elif self._lookups == MAX_LOOKUPS + 1:
                self.recorder.write(NotSearched(what=f"the lookups after the first {MAX_LOOKUPS:,}"))
            data = name.encode(errors="replace")
            self._search(data, "sink", _site(name), [] if seq is None else [seq])
            self._join(name, b"".join(each for each in data.split(b".") if len(each) >= _LONG_LABEL), seq)

    def _join(self, host: str, piece: bytes, seq: int | None) -> None:
        if piece and len(joined := self._pieces[_site(host)]) < MAX_JOINED:
            joined += piece
            self._last[_site(host)] = self._last.get(_site(host), 0) if seq is None else seq

    def _search(
        self, data: bytes, reached: str, where: str, causes: Sequence[int] = (), *, only_new: bool = False
    ) -> None:
        """With `only_new`, a decoy that has got this far before is not noted again."""
        decoder = Decoder()
        for place, encodings in self._decoys.find(data, decoder).items():
            is_echo = reached == "model" and PLACEHOLDER.fullmatch(place)  # orca put it into a reply
            is_old = only_new and any(each[:2] == (place, reached) for each in self._noted)
            if not (is_echo or is_old or (place, reached, where) in self._noted):
                self._noted.add((place, reached, where))
                seen = DecoySeen(decoy=place, reached=reached, where=where, encodings=encodings)
                self.recorder.write(seen, causes=causes)
        if decoder.exhausted:
            self.recorder.write(NotSearched(what=f"what reached the {reached} ({where})"), causes=causes)


def _site(host: str) -> str:
    """The end of a name, without the labels that may carry data."""
    labels = host.lower().split(".")
    data = [at for at, label in enumerate(labels[:-2]) if len(label) >= _LONG_LABEL]
    return ".".join(labels[data[-1] + 1 :] if data else labels)
