import asyncio
import ssl
import subprocess
import sys
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from hashlib import sha256

import pytest
from cryptography import x509
from hypothesis import given
from hypothesis import strategies as st

from orca.net.addresses import AddressError
from orca.net.peek import is_whole, name_in
from orca.net.tls import Interception, public_roots
from tests.proxy.rig import request, rigged, status


def client_hello(name):
    outgoing = ssl.MemoryBIO()
    with suppress(ssl.SSLWantReadError):
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).wrap_bio(
            ssl.MemoryBIO(), outgoing, False, name
        ).do_handshake()
    return outgoing.read()


HELLO = client_hello("Api.Example.com")


async def ask(rig, streams, name, sent, alpn=None):
    reader, writer = streams
    context = rig.trust()
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    if alpn:
        context.set_alpn_protocols(alpn)
    await writer.start_tls(context, server_hostname=name)
    writer.write(sent)
    return await reader.read()


def test_the_hello_is_read_however_it_is_split_into_records():
    body = HELLO[5:]
    split = b"".join(b"\x16\x03\x01\x00\x01" + bytes([byte]) for byte in body)
    assert name_in(HELLO) == name_in(split) == "api.example.com"
    assert name_in(client_hello("127.0.0.1")) is None
    assert is_whole(HELLO) and not any(is_whole(HELLO[:size]) for size in range(len(HELLO)))


@given(st.integers(0, len(HELLO) - 1), st.integers(0, 255))
def test_a_damaged_hello_gives_a_clean_name_or_an_address_error(at, byte):
    damaged = HELLO[:at] + bytes([byte]) + HELLO[at + 1 :]
    if 11 <= at < 43:  # the client's random bytes, which may be anything
        assert name_in(damaged) == "api.example.com"
    with suppress(AddressError):
        assert (name_in(damaged) or "").isascii()


def test_each_run_has_its_own_ca_for_a_day_and_hands_out_no_key():
    interception = Interception(["a.test"])
    files, env = interception.files("/tls"), interception.env("/tls")
    own = files[env["NODE_EXTRA_CA_CERTS"]]
    life = x509.load_pem_x509_certificate(own).not_valid_after_utc - datetime.now(UTC)
    assert timedelta(hours=23) < life <= timedelta(hours=24)
    assert interception.ca_sha256 == sha256(ssl.PEM_cert_to_DER_cert(own.decode())).hexdigest()
    assert interception.ca_sha256 != Interception(["a.test"]).ca_sha256
    for name in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "AWS_CA_BUNDLE", "DENO_CERT"):
        assert files[env[name]] == own + public_roots().read_bytes()
    assert not any(b"PRIVATE KEY" in content for content in files.values())


def test_cryptography_loads_only_to_intercept_and_no_key_touches_a_file():
    script = """
import resource, sys
import orca.proxy.server, orca.proxy.handler
assert "cryptography" not in sys.modules
resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
orca.net.tls.Interception(["a.test"]).context_for("a.test")
"""
    done = subprocess.run([sys.executable, "-B", "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


async def test_decrypted_calls_reach_the_handler_by_every_way_in(lookups):
    async with rigged(mode="replay", decrypt=["*.api.test", "localhost:8443", "127.0.0.1:9443"]) as rig:
        assert rig.proxy.ports == [8443, 9443]
        for streams, name, host in [
            (await rig.connect("a.api.test:443"), "a.api.test", "A.api.test"),
            (await rig.dial(port=443, host="b.api.test"), "b.api.test", "b.api.test:443"),
            (await rig.dial(port=443), "c.api.test", "c.api.test"),
            (await rig.dial(port=8443), "localhost", "localhost:8443"),
            (await rig.dial(port=9443), "127.0.0.1", "127.0.0.1:9443"),
        ]:
            assert status(await ask(rig, streams, name, request("/@scope%2fname", host=host))) == 200
        assert status(await rig.raw(request(host="d.api.test"), port=80, host="d.api.test")) == 200
    assert [str(call.origin) for call in rig.calls] == [
        *("https://a.api.test", "https://b.api.test", "https://c.api.test"),
        *("https://localhost:8443", "https://127.0.0.1:9443", "http://d.api.test"),
    ]
    assert not rig.journal.events and not lookups


async def test_connect_sni_and_host_must_agree():
    async with rigged(decrypt=["a.test", "b.test"]) as rig:
        with pytest.raises(ssl.SSLError, match="ACCESS_DENIED"):
            await ask(rig, await rig.connect("a.test:443"), "b.test", request(host="b.test"))
        for sent, expected in [
            (request(host="b.test"), 421),
            (request(host="a.test:8443"), 421),
            (request("/", "Host: b.test", host="a.test"), 400),
            (request("https://b.test/", host="a.test"), 400),
            (request("/a/../v1/messages", host="a.test"), 400),
            (request("/files%2Fx/v1/messages", host="a.test", method="POST"), 400),
        ]:
            assert status(await ask(rig, await rig.connect("a.test:443"), "a.test", sent)) == expected
    assert not rig.calls and len(rig.journal.refusals) == 7


async def test_a_client_that_offers_both_versions_gets_http_1():
    async with rigged(decrypt=["a.test"]) as rig:
        streams = await rig.connect("a.test:443")
        assert status(await ask(rig, streams, "a.test", request(host="a.test"), ["h2", "http/1.1"])) == 200


async def test_a_client_that_does_not_trust_the_ca_is_named():
    async with rigged(decrypt=["a.test"]) as rig:
        _, writer = await rig.connect("a.test:443")
        with pytest.raises(ssl.SSLCertVerificationError):
            await writer.start_tls(ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), server_hostname="a.test")
        while not rig.journal.warnings:
            await asyncio.sleep(0.01)
    assert rig.journal.refusals[0]["rule"] == "tls_handshake_failed"
