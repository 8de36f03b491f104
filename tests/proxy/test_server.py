import asyncio
import base64
import gzip
import zlib
from urllib.parse import quote

import aiohttp
import brotli
import pytest

from orca.net import serving
from orca.net.addresses import Origin
from orca.net.codings import zstd
from orca.net.http import send_error
from orca.record import netlog
from tests.proxy.rig import request, rigged, status

JSON = b'{"model":"m","input":"%b"}' % (b"some words " * 300_000)
PACKERS = {
    "gzip": gzip.compress,
    "deflate": zlib.compress,
    "br": lambda data: brotli.compress(data, quality=1),
    "zstd": zstd.compress,
}


def post(body, *headers):
    return request("/v1/responses", *headers, method="POST", body=body)


async def test_a_base_url_call_reaches_the_handler_without_its_hop_headers():
    async with rigged() as rig:
        answer = await rig.raw(request("/v1/m?a=%2F", "X-Key: 1", "X-Key: 2", "TE: trailers", body=b"hi"))
    [call] = rig.calls
    assert (call.origin, call.target, call.headers, call.body) == (
        None,
        "/v1/m?a=%2F",
        {"x-key": "1, 2"},
        b"hi",
    )
    assert answer.endswith(b"\r\n\r\nhandled")


async def test_a_body_of_tens_of_megabytes_arrives_whole_after_100_continue():
    body = bytes(range(256)) * 160_000

    async def pieces():
        yield body

    async with (
        rigged() as rig,
        rig.client.post(rig.url + "/v1/messages", data=pieces(), expect100=True) as reply,
    ):
        assert reply.status == 200
    assert rig.calls[0].body == body


@pytest.mark.parametrize("coding", PACKERS)
async def test_compressed_requests_are_decoded_and_bad_ones_get_a_4xx(coding, monkeypatch):
    packed, header = PACKERS[coding](JSON), f"Content-Encoding: {coding}"
    async with rigged() as rig:
        assert status(await rig.raw(post(packed, header))) == 200
        truncated = await rig.raw(post(packed[:-5], header))
        assert status(truncated) == 400 and b"truncated" in truncated
        assert status(await rig.raw(post(b"\xff" * 40, header))) == 400
        monkeypatch.setattr(serving, "MAX_BODY", 1 << 20)
        assert status(await rig.raw(post(packed, header))) == 413
    assert [(call.body, call.headers) for call in rig.calls] == [(JSON, {})]
    assert len(rig.journal.refusals) == 3


@pytest.mark.parametrize(
    ("headers", "body", "expected"),
    [
        ("Content-Length: 4\r\nTransfer-Encoding: chunked", "0\r\n\r\n", 400),
        ("Content-Length: 1\r\nContent-Length: 2", "ab", 400),
        ("Content-Length: +1", "a", 400),
        ("Transfer-Encoding: gzip, chunked", "0\r\n\r\n", 400),
        ("Transfer-Encoding : chunked", "0\r\n\r\n", 400),
        ("Transfer-Encoding: chunked", "zz\r\n", 400),
        ("Content-Length: 1\r\nContent-Encoding: compress", "a", 415),
        (f"Content-Length: {1 << 40}", "", 413),
    ],
)
async def test_ambiguous_or_oversize_framing_is_refused_at_once(headers, body, expected):
    async with rigged() as rig:
        reader, writer = await rig.dial()
        writer.write(f"POST /v1/messages HTTP/1.1\r\nHost: x\r\n{headers}\r\n\r\n{body}".encode())
        assert status(await reader.readline()) == expected
    assert not rig.calls and len(rig.journal.refusals) == 1


async def test_a_chunk_that_goes_wrong_in_mid_body_is_refused():
    async with rigged() as rig:
        reader, writer = await rig.dial()
        writer.write(
            request("/v1/messages", "Transfer-Encoding: chunked", "Expect: 100-continue", method="POST")
        )
        assert status(await reader.readuntil(b"\r\n\r\n")) == 100
        writer.write(b"1\r\na\r\nzz\r\n")
        assert status(await reader.readline()) == 400
    assert not rig.calls and rig.journal.refusals


@pytest.mark.parametrize(
    "path",
    [
        "/v1/files/../messages",
        "/v1/models/%2e%2E/files",
        "/v1/models/%252e%252e/files",
        "/v1/models/..;/files",
        "/v1/./messages",
        "/v1/models/a%2Fb",
        "/v1/models/a%5cb",
        "/v1\\files/v1/messages",
        "/v1/files#/v1/messages",
        "/v1/files%3f/v1/messages",
        "/v1/files;/v1/messages",
        "//other.test/v1/messages",
    ],
)
async def test_one_path_cannot_pass_for_another(path):
    async with rigged(captured=["model.test"]) as rig:
        assert status(await rig.raw(request(path))) == 400
        assert status(await rig.raw(request(f"/forward/https%3A%2F%2Fmodel.test{path}"))) == 400
    assert not rig.calls and len(rig.journal.refusals) == 2


async def test_chunks_pass_as_they_come_and_abort_cuts_after_them():
    seen = asyncio.Event()

    async def handler(call, responder):
        await responder.start(200, {})
        await responder.write(b"first")
        await seen.wait()
        await responder.write(b"last")
        responder.abort()

    async with rigged(handler) as rig:
        reader, writer = await rig.dial()
        writer.write(request())
        await reader.readuntil(b"first\r\n")
        seen.set()
        assert await reader.read() == b"4\r\nlast\r\n"


@pytest.mark.parametrize("who", ["client", "proxy"])
async def test_a_handler_is_cancelled_and_awaited_when_either_side_leaves(who):
    started, cleaned = asyncio.Event(), asyncio.Event()

    async def handler(call, responder):
        try:
            started.set()
            await asyncio.Future()
        finally:
            for _ in range(20):
                await asyncio.sleep(0)
            cleaned.set()

    async with rigged(handler) as rig:
        _, writer = await rig.dial()
        writer.write(request())
        await started.wait()
        if who == "client":
            writer.close()
            await cleaned.wait()
    assert cleaned.is_set()


async def test_a_slow_reader_holds_up_none_of_64_streams():
    async def handler(call, responder):
        await responder.start(200, {})
        for _ in range(10_000 if call.path == "/slow" else 2):
            await responder.write(b"x" * 65536)
        await responder.finish()

    async with rigged(handler) as rig:
        reader, writer = await rig.dial()
        writer.write(request("/slow"))
        await reader.readline()
        answers = await asyncio.gather(*(rig.raw(request()) for _ in range(64)))
    assert [answer.count(b"x" * 65536) for answer in answers] == [2] * 64


async def test_a_handler_that_fails_is_a_500_an_event_and_a_warning():
    async def handler(call, responder):
        raise RuntimeError("a bug")

    async with rigged(handler) as rig:
        assert status(await rig.raw(request())) == 500
    assert rig.journal.warnings == ["the proxy failed: RuntimeError: a bug"] and rig.journal.refusals


async def test_another_apis_websocket_gets_426_and_the_next_post_is_served():
    async with rigged() as rig:
        with pytest.raises(aiohttp.WSServerHandshakeError) as refused:
            await rig.client.ws_connect(rig.url + "/v1/realtime")
        assert refused.value.status == 426
        async with rig.client.post(rig.url + "/v1/responses", data=b"{}") as reply:
            assert reply.status == 200
    assert [call.method for call in rig.calls] == ["POST"]
    assert "WebSocket" in rig.journal.refusals[0]["reason"] and not rig.netlog.blocked


async def test_a_client_that_ignores_no_proxy_still_reaches_the_base_url():
    async with rigged(mode="replay") as rig:
        async with rig.fetch("GET", rig.url + "/one") as reply:
            assert reply.status == 200
        reader, writer = await rig.connect(f"127.0.0.1:{rig.port}")
        writer.write(request("/two"))
        assert status(await reader.read()) == 200
    assert [(call.origin, call.target) for call in rig.calls] == [(None, "/one"), (None, "/two")]


async def test_forward_is_read_for_captured_hosts_and_bound_by_the_policy_for_others(lookups):
    async with rigged(mode="fork", captured=["model.test"]) as rig:
        for host, expected in [("Model.test", 200), ("other.test", 403), ("model.test@other.test", 400)]:
            base = quote(f"https://{host}/api/", safe="")
            assert status(await rig.raw(request(f"/forward/{base}/chat?v=1"))) == expected
    assert [(c.origin, c.target) for c in rig.calls] == [
        (Origin("https", "model.test", 443), "/api/chat?v=1")
    ]
    assert rig.netlog.blocked == ["other.test:443"] and not lookups


async def test_the_token_is_needed_on_every_way_in():
    login = "Proxy-Authorization: Basic " + base64.b64encode(b"orca:sesame").decode()
    async with rigged(mode="replay", token="sesame", decrypt=["a.test"]) as rig:
        for sent, expected in [
            (request("/v1/messages"), 403),
            (request("/sesam/v1/messages"), 403),
            (request("/forward/http%3A%2F%2Fa.test/x"), 403),
            (request("http://a.test/x", host="a.test"), 407),
            (request("a.test:443", method="CONNECT"), 407),
            (request("a.test:443", "Proxy-Authorization: Bearer é", method="CONNECT"), 407),
            (request("b.test:443", login, method="CONNECT"), 403),
            (request("/sesame/v1/messages"), 200),
            (request("http://a.test/x", login, host="a.test"), 200),
        ]:
            assert status(await rig.raw(sent)) == expected, sent
    assert [(call.target, call.headers) for call in rig.calls] == [("/v1/messages", {}), ("/x", {})]
    assert "sesame" not in repr(rig.journal.events)


async def test_a_flood_of_refusals_is_bounded_and_hides_no_other_host():
    async with rigged(mode="replay") as rig:
        for host in ["flood.test"] * (netlog.MAX_REPEATS + 100) + ["quiet.test"]:
            assert status(await rig.raw(request(f"{host}:443", method="CONNECT"))) == 403
    assert len(rig.journal.refusals) == netlog.MAX_REPEATS + 1
    assert rig.netlog.blocked == ["flood.test:443", "quiet.test:443"]
    assert [note["at_least"] for note in rig.journal.attrs("note")] == [1, 10, 100]


async def test_requests_in_progress_share_one_memory_limit(monkeypatch):
    monkeypatch.setattr(serving, "MAX_HELD", 1000)
    holding, release = asyncio.Event(), asyncio.Event()

    async def handler(call, responder):
        holding.set()
        await release.wait()
        await send_error(responder, 418, b"done")

    async with rigged(handler) as rig:
        first = asyncio.create_task(rig.raw(post(b"x" * 600)))
        await holding.wait()
        assert status(await rig.raw(post(b"x" * 600))) == 429
        release.set()
        assert [status(await first), status(await rig.raw(post(b"x" * 1000)))] == [418, 418]
