import asyncio
import hashlib
import random
import socket
import struct

import pytest

from orca.base.errors import SandboxError
from orca.runtime.frames import MAX_STREAMS
from orca.runtime.spec import Dialed
from tests.sandbox.harness import RUNTIMES, read_all

DIAL = "def dial(): return socket.create_connection(('127.0.0.1', int(sys.argv[1])))\n"


async def send(sock, data):
    await asyncio.get_running_loop().sock_sendall(sock, data)


@pytest.mark.parametrize("runtime", RUNTIMES)
async def test_bytes_cross_both_ways_with_a_half_close_between(box):
    port = await box.sandbox.listen()
    client = await box.start_python(
        DIAL + "import hashlib, random\n"
        "link = dial(); link.sendall(random.Random(1).randbytes(5_000_000)); link.shutdown(socket.SHUT_WR)\n"
        "print(hashlib.sha256(link.makefile('rb').read()).hexdigest())",
        port,
    )
    sock, dialed = await box.host.accept()
    with sock:
        data, reset = await read_all(sock)
        await send(sock, data[::-1])
    assert (dialed, reset) == (Dialed(port), False)
    assert data == random.Random(1).randbytes(5_000_000)
    assert (await client.wait()).stdout.strip() == hashlib.sha256(data[::-1]).hexdigest()


async def test_a_reset_inside_is_an_error_after_its_data(box):
    await box.start_python(
        DIAL + "link = dial(); link.sendall(b'last words')\n"
        "link.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack('ii', 1, 0)); link.close()",
        await box.sandbox.listen(),
    )
    sock, _ = await box.host.accept()
    with sock:
        assert await read_all(sock) == (b"last words", True)


async def test_a_reset_by_the_host_is_an_error_after_its_data(box):
    client = await box.start_python(
        DIAL + "import time\nlink = dial(); size = 0\n"
        "try:\n"
        "    while data := link.recv(65536): size += len(data); time.sleep(0.001)\n"
        "except ConnectionResetError: print('reset after', size)",
        await box.sandbox.listen(),
    )
    sock, _ = await box.host.accept()
    with sock:
        await send(sock, bytes(3_000_000))
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    assert (await client.wait()).stdout == "reset after 3000000\n"


async def test_writing_to_a_client_that_has_gone_fails(box):
    await box.run_python(DIAL + "dial().close()", await box.sandbox.listen())
    sock, _ = await box.host.accept()
    with sock, pytest.raises(ConnectionError):
        await send(sock, bytes(50_000_000))


async def test_stuck_streams_hold_up_no_other(box):
    client = await box.start_python(
        DIAL + "import threading\n"
        "deaf, loud, *others = [dial() for _ in range(66)]\n"
        "threading.Thread(target=loud.sendall, args=[bytes(64 << 20)], daemon=True).start()\n"
        "print({len(link.makefile('rb').read()) for link in others})\n"
        "input(); print(len(deaf.makefile('rb').read()))",
        await box.sandbox.listen(),
        stdin=True,
    )
    deaf, loud, *others = [(await box.host.accept())[0] for _ in range(66)]

    async def serve(sock, size):
        with sock:
            await send(sock, bytes(size))

    with loud:
        stuck = asyncio.create_task(serve(deaf, 64 << 20))
        await asyncio.gather(*(serve(sock, 600_000) for sock in others))
        await client.shows("{600000}")
        assert not stuck.done()
        await client.process.write(b"\n")
        await stuck
        assert (await client.wait()).stdout.split()[-1] == str(64 << 20)


async def test_clients_past_the_limit_wait_their_turn(box):
    count = MAX_STREAMS + 20
    client = await box.start_python(
        DIAL + f"links = [dial() for _ in range({count})]; print(sum(len(link.recv(1)) for link in links))",
        await box.sandbox.listen(),
    )
    first = [(await box.host.accept())[0] for _ in range(MAX_STREAMS)]
    for _ in range(count):
        with first.pop() if first else (await box.host.accept())[0] as sock:
            sock.send(b".")
    assert (await client.wait()).stdout == f"{count}\n"


async def test_the_host_reaches_a_server_inside(box):
    server = await box.start_python(
        "server = socket.create_server(('127.0.0.1', 0)); print(server.getsockname()[1])\n"
        "link, _ = server.accept(); link.sendall(link.recv(9).upper())"
    )
    await server.shows("\n")
    with pytest.raises(SandboxError, match=r"could not listen on port \d+: Address already in use"):
        await box.sandbox.listen(int(server.stdout))
    with await box.sandbox.connect(int(server.stdout)) as sock:
        sock.setblocking(False)
        sock.send(b"hi")
        assert await read_all(sock) == (b"HI", False)


async def test_a_closed_port_inside_refuses(box):
    with socket.socket() as unused, pytest.raises(ConnectionRefusedError):
        unused.bind(("127.0.0.1", 0))
        await box.sandbox.connect(unused.getsockname()[1])


@pytest.mark.docker
@pytest.mark.parametrize("runtime", ["container"])
async def test_a_connection_tells_the_name_that_was_looked_up(box):
    assert await box.sandbox.listen(443) == 443
    await box.run_python(
        "for name in ('A.example', 'b.example', 'localhost'): socket.create_connection((name, 443))"
    )
    for name in ("a.example", "b.example", None):
        sock, dialed = await box.host.accept()
        sock.close()
        assert dialed == Dialed(443, name)
