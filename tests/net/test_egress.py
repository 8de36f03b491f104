"""Decisions only. Nothing here resolves a name or opens a socket."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orca.base.errors import OrcaError, UsageError
from orca.net.addresses import AddressError, HostPort, parse_host, parse_host_port, parse_url
from orca.net.tls import MODEL_HOSTS, parse_hosts
from orca.net.upstream import UserProxies
from tests.proxy.rig import egress_for

NOT_PUBLIC = [
    *("127.0.0.1", "0.0.0.0", "10.1.2.3", "172.16.0.1", "192.168.1.1", "169.254.1.1", "100.64.0.1"),
    *("192.0.0.192", "198.18.0.1", "224.0.0.1", "255.255.255.255", "::", "::1", "fe80::1", "fd00::1"),
    *("fec0::1", "ff02::1", "::ffff:10.0.0.1", "::10.0.0.1", "64:ff9b::a00:1", "64:ff9b:1::1"),
    *("2002:7f00:1::", "2001:0:101:101::1"),
]
PUBLIC = ["93.184.216.34", "2606:2800:220:1::1", "::ffff:93.184.216.34", "64:ff9b::5db8:d822"]
WEB = HostPort("example.com", 443)


def allows(egress, authority):
    return egress.refusal(parse_host_port(authority)) is None


@pytest.mark.parametrize(
    "text",
    [
        *("", ".", "a..b", "-a.com", "a.com..", "a b.com", "a.com\0.b.com", "a.com\n", "a%2ecom", "a.com/x"),
        *("u@a.com", "bücher.de", "\u212a.com", "127.1", "2130706433", "0x7f000001", "0177.0.0.1", "a.0x1"),
        *("::1", "[::1", "[a.com]", "[fe80::1%eth0]", "a.com:0", "a.com:65536", "a.com:", "a.com:+1"),
        *("a.com:\u0661", "a" * 64 + ".com", "a." * 127 + "com", "*.a.com"),
    ],
)
def test_the_parser_refuses_what_could_be_read_two_ways(text):
    with pytest.raises(AddressError):
        parse_host_port(text, 443)


def test_a_host_has_one_spelling():
    assert parse_host_port("API.Example.COM.", 443) == ("api.example.com", 443)
    assert str(parse_host_port("[0:0::1]:080")) == "[::1]:80"
    origin, target = parse_url("HTTPS://Example.com:443?q=%2F")
    assert (str(origin), target) == ("https://example.com", "/?q=%2F")


@given(st.text("aZ09._-:[]%x\0é ", max_size=12))
def test_whatever_parses_is_plain_and_parses_to_itself(text):
    try:
        host = parse_host(text)
    except AddressError:
        return
    assert set(host) <= set("az09._-:x") and parse_host(host) == host


@pytest.mark.parametrize("address", NOT_PUBLIC)
def test_an_address_that_is_not_public_needs_a_grant_by_port(address):
    direct = HostPort(parse_host(address), 443)
    assert egress_for("record").refusal(direct)
    assert egress_for("record", [str(direct).removesuffix(":443")]).refusal(direct)
    assert egress_for("record", [str(direct)]).refusal(direct) is None
    for egress in (egress_for("record"), egress_for("fork", ["example.com"])):
        assert egress.dialable(WEB, [address, *PUBLIC]) == PUBLIC
    assert egress_for("fork", ["example.com:443"]).dialable(WEB, [address]) == [address]


def test_each_mode_has_its_default():
    assert allows(egress_for("record"), "example.com:22")
    assert not allows(egress_for("record"), "localhost:80") and not allows(
        egress_for("record"), "a.localhost:80"
    )
    assert not allows(egress_for("record", own=False), "example.com:443")
    assert not allows(egress_for("record", ["other.com"]), "example.com:443")
    assert not allows(egress_for("fork"), "example.com:443")
    assert allows(egress_for("fork", ["example.com"], own=False), "example.com:443")
    assert egress_for("replay", ["example.com:443"]).dialable(WEB, PUBLIC) == []


def test_grants_keep_to_labels_and_ports():
    egress = egress_for(
        "fork", ["*.example.com", "plain.org", " DB.corp:5432", "127.0.0.1:6379", "x.org:443"]
    )
    granted = ["a.example.com:443", "a.b.example.com:80", "plain.org:80", "db.corp:5432", "127.0.0.1:6379"]
    refused = ["example.com:443", "badexample.com:443", "a.example.com.evil.org:443", "a.example.com:22"]
    refused += ["sub.plain.org:443", "db.corp:443", "127.0.0.1:5432", "x.org:80"]
    assert [authority for authority in granted + refused if allows(egress, authority)] == granted
    assert egress.ports == [5432, 6379]
    assert (egress.local_service(6379).host, egress.local_service(5432).host) == ("127.0.0.1", "localhost")


@pytest.mark.parametrize(
    "grant", ["*", "*:443", "*.com", "a.*.com", "https://a.com", "a.com/x", "", "*.1.2.3.4"]
)
def test_a_bad_grant_is_a_usage_error(grant):
    with pytest.raises(UsageError, match="--allow-host"):
        egress_for("record", [grant])


def test_tls_hosts_replace_or_extend_the_list():
    assert parse_hosts(None) == list(MODEL_HOSTS)
    assert parse_hosts("A.com, *.b.com:8443,") == ["a.com", "*.b.com:8443"]
    assert parse_hosts("+a.com,+api.openai.com") == [*MODEL_HOSTS, "a.com"]
    for spec in ("*", "+*", "*.com", "a.com,+b.com", " , "):
        with pytest.raises(UsageError, match="--tls-hosts"):
            parse_hosts(spec)


def test_no_proxy_and_loopback_skip_the_users_proxy(monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "corp.test:3128")
    monkeypatch.setenv("HTTP_PROXY", "socks5://user:hunter2@corp.test")
    monkeypatch.setenv("no_proxy", ".a.test, b.test:8443,10.0.0.0/8")
    proxies = UserProxies()
    through = ["xa.test:443", "b.test:443", "11.0.0.1:443"]
    direct = ["a.test:443", "x.a.test:443", "b.test:8443", "10.1.1.1:443", "localhost:443", "[::1]:443"]
    assert [a for a in through + direct if proxies.proxy_for("https", parse_host_port(a))] == through
    with pytest.raises(OrcaError, match=r"^HTTP_PROXY is not an http:// or https:// URL$"):
        proxies.proxy_for("http", WEB)
