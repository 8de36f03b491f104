import asyncio
import base64
import ssl
from contextlib import asynccontextmanager

import aiohttp
import pytest

from tests.proxy.rig import request, rigged, status, tcp_server
from tests.support.tls import WebOrigin

PAGE = {"/private": (200, {"Set-Cookie": ["a=1; Expires=Wed, 1 Jan 2031", "b=2"]}, b"confidential")}


async def database(reader, writer):
    writer.write(b"ready\n")
    writer.write((await reader.read()).upper())  # answers only once the client has half-closed
    await writer.drain()


@asynccontextmanager
async def corporate_proxy(monkeypatch, ports):
    """Stands in HTTP_PROXY and HTTPS_PROXY, and knows only the hosts in `ports`."""
    heads = []

    async def copy(reader, writer):
        while data := await reader.read(65536):
            writer.write(data)
        writer.close()

    async def serve(reader, writer):
        heads.append(head := (await reader.readuntil(b"\r\n\r\n")).decode())
        method, target, _ = head.split(" ", 2)
        if (port := ports.get(target.removeprefix("http://").partition("/")[0])) is None:
            return writer.write(b"HTTP/1.1 403 No\r\nContent-Length: 0\r\n\r\n")
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
        if method == "CONNECT":
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        else:
            far_writer.write(head.replace("http://site.test", "", 1).encode())
        return await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))

    async with tcp_server(serve) as port:
        for name in ("HTTP_PROXY", "HTTPS_PROXY"):
            monkeypatch.setenv(name, f"http://me:p%40ss@127.0.0.1:{port}")
        yield heads


async def test_a_tunnel_records_sizes_and_no_content(ca):
    with WebOrigin(PAGE, ca.server_context("localhost")) as origin:
        async with (
            rigged(allow=[origin.host]) as rig,
            rig.fetch("GET", origin.url + "/private", ssl=ca.client_context()) as reply,
        ):
            assert await reply.read() == b"confidential"
    opened, closed = rig.journal.events
    assert (opened.attrs["host"], opened.attrs["port"], closed.causes) == ("localhost", origin.port, [0])
    assert (
        closed.attrs["bytes_to_origin"] > 0 < closed.attrs["bytes_to_client"]
        and "duration_ms" in closed.attrs
    )
    assert opened.body is closed.body is None and "private" not in repr(rig.journal.events)
    assert (rig.netlog.tunnelled, rig.netlog.blocked, rig.calls) == ([origin.host], [], [])


@pytest.mark.parametrize(
    ("grant", "name"), [("localhost", None), ("127.0.0.1", None), ("db.test", "DB.test")]
)
async def test_a_granted_tcp_service_may_speak_first_and_half_close(grant, name):
    query = b"select 1;" * 200_000
    async with tcp_server(database) as port, rigged(mode="fork", allow=[f"{grant}:{port}"]) as rig:
        assert rig.proxy.ports == [port]
        reader, writer = await rig.dial(port=port, host=name)
        assert await reader.readline() == b"ready\n"
        writer.write(query)
        writer.write_eof()
        assert await reader.read() == query.upper()
        assert await rig.raw(b"", port=port, host="other.test") == b""
    [closed] = rig.journal.attrs("net.response")
    assert (closed["bytes_to_origin"], closed["bytes_to_client"]) == (len(query), len(query) + 6)
    assert rig.netlog.blocked == [f"other.test:{port}"]


async def test_closing_the_gateway_writes_the_end_of_an_open_tunnel():
    async with tcp_server(database) as port, rigged(allow=[f"localhost:{port}"]) as rig:
        reader, _ = await rig.connect(f"localhost:{port}")
        await reader.readline()
    assert rig.journal.attrs("net.response")[0]["bytes_to_client"] == 6


async def test_plain_http_passes_unread_with_its_cookies():
    with WebOrigin(PAGE) as origin:
        async with rigged(allow=[origin.host]) as rig:
            async with rig.fetch("GET", origin.url + "/private") as reply:
                assert await reply.read() == b"confidential"
                assert reply.headers.getall("set-cookie") == PAGE["/private"][1]["Set-Cookie"]
            assert status(await rig.raw(request(origin.url + "/private", host="other.test"))) == 421
    assert len(origin.requests) == 1 and not rig.calls
    assert rig.journal.attrs("net.response")[0]["bytes_to_client"] == 12
    assert "private" not in repr(rig.journal.events)


@pytest.mark.parametrize("mode", ["replay", "fork"])
async def test_every_way_in_is_refused_at_once_with_nothing_resolved(mode, lookups):
    async with rigged(mode=mode, allow=["a.test", "e.test:5432"] if mode == "replay" else []) as rig:
        assert status(await rig.raw(request("a.test:443", method="CONNECT"))) == 403
        assert status(await rig.raw(request("http://b.test/", host="b.test"))) == 403
        assert status(await rig.raw(request("/", host="c.test"), port=80, host="c.test")) == 403
        _, writer = await rig.dial(port=443)
        with pytest.raises(ssl.SSLError, match="ACCESS_DENIED"):
            await writer.start_tls(ssl.create_default_context(), server_hostname="d.test")
        assert await rig.raw(b"", port=5432, host="e.test") == b""
    assert rig.netlog.blocked == ["a.test:443", "b.test:80", "c.test:80", "d.test:443", "e.test:5432"]
    assert all(refusal["reason"] for refusal in rig.journal.refusals) and len(rig.journal.events) == 5
    assert lookups == []


async def test_a_name_for_a_private_address_is_refused_while_recording():
    with WebOrigin(PAGE) as origin:
        async with rigged() as rig:
            for host in (f"inside.test:{origin.port}", origin.host, f"127.0.0.1:{origin.port}"):
                assert status(await rig.raw(request(host, method="CONNECT"))) == 403
                assert status(await rig.raw(request(f"http://{host}/private", host=host))) == 403
    assert not origin.requests and len(rig.netlog.blocked) == 3 and not rig.netlog.tunnelled


async def test_a_bad_name_is_refused_on_every_way_in(lookups):
    async with rigged() as rig:
        assert status(await rig.raw(request("a.test\0.b.test:443", method="CONNECT"))) == 400
        assert status(await rig.raw(request("http://0x7f.1/", host="0x7f.1"))) == 400
        assert status(await rig.raw(request("/", host="a..test"), port=80)) == 400
        assert await rig.raw(b"", port=80, host="a b.test") == b""
        assert status(await rig.raw("CONNECT " + "a" * 40_000)) == 400
    assert len(rig.journal.refusals) == 5 and lookups == []


async def test_all_traffic_follows_the_users_proxy(ca, monkeypatch, lookups):
    with WebOrigin(PAGE) as plain, WebOrigin(PAGE, ca.server_context("site.test")) as secure:
        ports = {"site.test": plain.port, "site.test:443": secure.port}
        async with corporate_proxy(monkeypatch, ports) as heads, rigged() as rig:
            for url in ("http://site.test/private", "https://site.test/private"):
                async with rig.fetch("GET", url, ssl=ca.client_context()) as reply:
                    assert await reply.read() == b"confidential"
                async with rig.upstream.request("GET", url, {}, b"", granted=True) as reply:
                    assert reply.status == 200
            reader, writer = await rig.dial(port=443, host="site.test")
            await writer.start_tls(ca.client_context(), server_hostname="site.test")
            writer.write(request("/private", host="site.test"))
            await reader.readuntil(b"confidential")

            _, writer = await rig.connect("site.test:443")
            with pytest.raises(ConnectionError):
                await writer.start_tls(ca.client_context(), server_hostname="fronted.test")
            with pytest.raises(aiohttp.ClientHttpProxyError, match="502"):
                await rig.fetch("GET", "https://unknown.test/")
    login = base64.b64encode(b"me:p@ss").decode()
    assert len(heads) == 7 and all(login in head for head in heads)
    assert not any("proxy-authorization" in seen.headers for seen in secure.requests)
    assert [refusal["reason"] for refusal in rig.journal.refusals] == [
        "the connection is to site.test, but TLS asks for fronted.test",
        "cannot reach unknown.test:443: your proxy answered 403",
    ]
    assert set(lookups) <= {"127.0.0.1"}


async def test_a_dead_proxy_leaves_an_event_for_http_and_https(monkeypatch, dead_port):
    for name in ("HTTP_PROXY", "HTTPS_PROXY"):
        monkeypatch.setenv(name, f"http://me:hunter2@127.0.0.1:{dead_port}")
    async with rigged() as rig:
        assert status(await rig.raw(request("http://site.test/", host="site.test"))) == 502
        assert status(await rig.raw(request("site.test:443", method="CONNECT"))) == 502
    assert ["your proxy does not answer" in refusal["reason"] for refusal in rig.journal.refusals] == [
        True
    ] * 2
    assert "hunter2" not in repr(rig.journal.events) and not rig.netlog.tunnelled


async def test_hours_of_silence_end_no_call(monkeypatch):
    loop, silent, speak = asyncio.get_running_loop(), asyncio.Event(), asyncio.Event()

    async def thinker(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        silent.set()
        await speak.wait()
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\ndone")

    async with tcp_server(thinker) as port, rigged(allow=[host := f"localhost:{port}"]) as rig:
        asking = asyncio.create_task(rig.raw(request(f"http://{host}/", host=host)))
        await silent.wait()
        monkeypatch.setattr(loop, "time", lambda now=loop.time: now() + 7200)
        loop.call_later(0.01, speak.set)  # after every timer that has now fallen due
        assert (await asking).endswith(b"done")
