import logging
import os
import socket

import pytest

from tests.support.tls import PrivateCA


@pytest.fixture(autouse=True)
def no_machine_proxy(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture(autouse=True)
def lookups(monkeypatch):
    """The names that were looked up. None reaches a resolver: all are this machine's loopback."""
    names, real = [], socket.getaddrinfo

    def look_up(host, *rest, **options):
        names.append(host)
        return real("127.0.0.1", *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    return names


@pytest.fixture(autouse=True)
def nothing_is_logged(caplog):
    yield
    assert [r.getMessage() for r in caplog.get_records("call") if r.levelno >= logging.WARNING] == []


@pytest.fixture
def ca(tmp_path, monkeypatch):
    """The CA of the test's origins, which orca is told to trust."""
    authority = PrivateCA(tmp_path)
    monkeypatch.setenv("ORCA_TLS_UPSTREAM_CA", str(authority.path))
    return authority


@pytest.fixture
def dead_port():
    """A port that is ours, and on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]
