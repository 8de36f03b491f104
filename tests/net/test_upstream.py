import asyncio
import gzip
import ssl
import zlib

import brotli
import pytest
from hypothesis import given
from hypothesis import strategies as st

from orca.base.dialling import Dialling
from orca.base.errors import OrcaError
from orca.net.codings import PIECE, Decompressor, zstd
from orca.net.upstream import Refused, Upstream, UpstreamError
from tests.proxy.rig import egress_for, tcp_server
from tests.support.tls import PrivateCA, WebOrigin

PACKERS = {"gzip": gzip.compress, "deflate": zlib.compress, "br": brotli.compress, "zstd": zstd.compress}


async def fetch(url, headers=None, *, granted=True, allow=(), mode="record"):
    async with (
        Upstream(egress_for(mode, allow)) as upstream,
        upstream.request("GET", url, headers or {}, b"", granted=granted) as reply,
    ):
        return reply, b"".join([chunk async for chunk in reply.chunks()])


@given(st.binary(max_size=300), st.sampled_from(sorted(PACKERS)), st.integers(1, 40))
def test_decoding_does_not_depend_on_chunk_edges(data, coding, size):
    members = 2 if coding in ("gzip", "zstd") else 1
    packed, decoder = PACKERS[coding](data) * members, Decompressor(coding)
    pieces = [piece for at in range(0, len(packed), size) for piece in decoder.feed(packed[at : at + size])]
    decoder.finish()
    assert b"".join(pieces) == data * members


@pytest.mark.parametrize("coding", PACKERS)
def test_a_bomb_comes_out_in_bounded_pieces(coding):
    options = {"quality": 1} if coding == "br" else {}
    sizes = [len(piece) for piece in Decompressor(coding).feed(PACKERS[coding](bytes(16 * PIECE), **options))]
    assert sum(sizes) == 16 * PIECE and max(sizes) <= 2 * PIECE


@pytest.mark.parametrize("status", [200, 400])
@pytest.mark.parametrize("coding", PACKERS)
async def test_compressed_replies_are_decoded_and_their_headers_fit(coding, status):
    text = "data: 北🦀\n\n".encode() * 50
    with WebOrigin(
        {"/": (status, {"Content-Encoding": coding, "X-A": "1"}, PACKERS[coding](text))}
    ) as origin:
        reply, body = await fetch(origin.url)
    assert (reply.status, body, reply.decoded_from, reply.length) == (status, text, coding, None)
    assert set(reply.headers) == {"server", "date", "x-a"}


async def test_a_gzip_stream_is_decoded_event_by_event_and_its_truncation_is_an_error():
    packer, got_first = zlib.compressobj(wbits=31), asyncio.Event()

    async def serve(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nConnection: close\r\n\r\n")
        writer.write(packer.compress(b"data: 1\n\n") + packer.flush(zlib.Z_SYNC_FLUSH))
        await got_first.wait()

    async with (
        tcp_server(serve) as port,
        Upstream(egress_for("record")) as upstream,
        upstream.request("GET", f"http://127.0.0.1:{port}", {}, b"", granted=True) as reply,
    ):
        chunks = reply.chunks()
        assert await anext(chunks) == b"data: 1\n\n"
        got_first.set()
        with pytest.raises(UpstreamError, match="truncated"):
            await anext(chunks)


async def test_what_came_before_a_cut_reaches_even_a_late_reader():
    with WebOrigin({"/": (200, {}, [b"one", b"two", None])}) as origin:
        async with (
            Upstream(egress_for("record")) as upstream,
            upstream.request("GET", origin.url, {}, b"", granted=True) as reply,
        ):
            while not reply._content.exception():
                await asyncio.sleep(0.01)
            body = b""
            with pytest.raises(UpstreamError, match="broke off"):
                async for chunk in reply.chunks():
                    body += chunk
    assert body == b"onetwo"


async def test_nothing_is_added_followed_or_remembered(tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("default login me password secret\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    with WebOrigin(lambda _: (302, {"Location": "/next", "Set-Cookie": "a=1"}, b"")) as origin:
        async with Upstream(egress_for("record")) as upstream:
            for _ in range(2):
                headers = {"host": "other", "accept-encoding": "sdch, br;q=1"}
                async with upstream.request(
                    "POST", origin.url + "/a%2Fb?x=%7e", headers, b"1", granted=True
                ) as r:
                    assert r.status == 302
    expected = {"host": origin.host, "accept-encoding": "br", "content-length": "1"}
    assert [(seen.target, seen.headers) for seen in origin.requests] == [("/a%2Fb?x=%7e", expected)] * 2


async def test_a_name_is_looked_up_once_and_only_if_allowed(lookups):
    with WebOrigin({"/": (200, {}, b"ok")}) as origin:
        host = f"inside.test:{origin.port}"
        for mode, granted in [("fork", False), ("replay", True)]:
            with pytest.raises(Refused):
                await fetch(f"http://{host}", granted=granted, mode=mode)
        assert lookups == []
        with pytest.raises(Refused, match="no public address"):
            await fetch(f"http://{host}", granted=False)
        assert not origin.requests
        assert (await fetch(f"http://{host}", granted=False, allow=[host]))[1] == b"ok"
    assert lookups == ["inside.test"] * 2


async def test_the_origins_certificate_is_always_verified(tmp_path, monkeypatch):
    ca = PrivateCA(tmp_path)
    with WebOrigin({"/": (200, {}, b"ok")}, ca.server_context("localhost")) as origin:
        with pytest.raises(UpstreamError, match="certificate was refused") as refused:
            await fetch(origin.url)
        assert "ORCA_TLS_UPSTREAM_CA" in refused.value.hint
        monkeypatch.setenv("ORCA_TLS_UPSTREAM_CA", str(ca.path))
        assert (await fetch(origin.url))[1] == b"ok"
        with pytest.raises(UpstreamError, match="mismatch"):
            await fetch(f"https://other.test:{origin.port}")
    monkeypatch.setenv("ORCA_TLS_UPSTREAM_CA", str(tmp_path / "missing.pem"))
    with pytest.raises(OrcaError, match="ORCA_TLS_UPSTREAM_CA: cannot load"):
        Upstream(egress_for("record"))


async def test_a_client_certificate_goes_only_on_the_calls_that_it_was_given_for(tmp_path, monkeypatch):
    tls = (ca := PrivateCA(tmp_path)).server_context("localhost")
    tls.load_verify_locations(ca.path)
    tls.verify_mode = ssl.CERT_REQUIRED
    monkeypatch.setenv("ORCA_TLS_UPSTREAM_CA", str(ca.path))
    dialling = Dialling(certificate=str(tmp_path / "origin-localhost.pem"))
    with WebOrigin({"/": (200, {}, b"ok")}, tls) as origin:
        async with Upstream(egress_for("record", [origin.host])) as upstream:
            async with upstream.request("GET", origin.url, {}, b"", granted=True, dialling=dialling) as reply:
                assert reply.status == 200
            with pytest.raises(UpstreamError):
                await upstream.request("GET", origin.url, {}, b"", granted=True).__aenter__()
    assert len(origin.requests) == 1


async def test_the_proxy_in_an_agents_settings_carries_its_calls():
    with WebOrigin(lambda seen: (200, {}, b"ok")) as proxy:
        options = {"granted": True, "dialling": Dialling(proxies=(("http", proxy.url),))}
        async with (
            Upstream(egress_for("record")) as upstream,
            upstream.request("GET", "http://gate.test/a", {}, b"", **options),
        ):
            assert proxy.requests[0].target == "http://gate.test/a"


async def test_errors_name_the_cause_and_quote_no_url(dead_port):
    async def babble(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"\x1b[2J nonsense\r\n\r\n")

    async with tcp_server(babble) as port:
        for where, cause in [(dead_port, "connection refused"), (port, "the answer is not valid HTTP")]:
            with pytest.raises(UpstreamError) as failed:
                await fetch(f"http://127.0.0.1:{where}/?key=hunter2")
            assert failed.value.message == f"cannot reach 127.0.0.1:{where}: {cause}"
