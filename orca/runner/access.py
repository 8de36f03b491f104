"""How clients and workers reach a scheduler: its address, TLS, Dask's settings and the version check."""

import asyncio
import logging
import re
import ssl
import warnings
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import urlsplit

import dask
from distributed import Security
from distributed.core import rpc
from distributed.versions import VersionMismatchWarning

from orca.base.errors import OrcaError, UsageError
from orca.base.log import Log, OnLog
from orca.net.addresses import HostPort, literal
from orca.runner.certificates import Role, authority_in
from orca.version import __version__

SILENCE_SECONDS = 60
"""A scheduler or worker that sends nothing for this long is treated as lost."""

_SETTINGS = {
    "distributed.scheduler.worker-saturation": 1.0,  # a fork waits at the scheduler until a slot is free
    "distributed.scheduler.work-stealing": False,
    "distributed.scheduler.worker-ttl": f"{SILENCE_SECONDS}s",
    "distributed.scheduler.allowed-failures": 3,
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
    "distributed.admin.low-level-log-length": 10,  # or the last 1,000 messages stay in memory
}
_LOGGERS = ("distributed", "distributed.client", "distributed.gc", "tornado", "tornado.application")
DEFAULT_PORT = 8786


@dataclass(frozen=True)
class Address:
    """A scheduler's or worker's address. `str()` gives it in Dask's form."""

    tls: bool
    host: str
    port: int

    def __str__(self) -> str:
        return f"{'tls' if self.tls else 'tcp'}://{HostPort(self.host, self.port)}"

    @property
    def everywhere(self) -> "Address":
        """The address to bind: all interfaces under TLS, since this address may be a forwarded one."""
        return replace(self, host="::" if ":" in self.host else "0.0.0.0") if self.tls else self


def parse_address(text: str) -> Address:
    """Parse `tls://HOST[:PORT]` or `tcp://HOST[:PORT]`. Without TLS, the host must be loopback."""
    try:
        url = urlsplit(text.strip())
        host, port = url.hostname, DEFAULT_PORT if url.port is None else url.port
        plain = url.path in ("", "/") and not (url.query or url.fragment or "@" in url.netloc)
        if url.scheme not in ("tls", "tcp") or not host or not plain:
            raise ValueError
    except ValueError:
        raise UsageError(f"{text[:100]!r} is not an address", "write it as tls://HOST:PORT") from None
    if url.scheme == "tls":
        return Address(True, host, port)
    address = literal(host := "127.0.0.1" if host == "localhost" else host)
    if not (address and address.is_loopback):  # a host name could resolve to any address
        raise UsageError(
            f"tcp:// is for loopback only: whoever reaches {host} could run code on every worker",
            "make certificates with `orca certs`, and use tls:// with --cert",
        )
    return Address(False, host, port)


def parse_advertised(text: str, scheduler: Address) -> Address:
    """Parse --advertise HOST:PORT. It uses TLS if the scheduler does."""
    if not re.fullmatch(r"[^/]+:[1-9]\d*", text.strip()):
        raise UsageError(f"--advertise {text[:100]} is not HOST:PORT", "write it as worker-1.example:8790")
    return parse_address(f"{'tls' if scheduler.tls else 'tcp'}://{text.strip()}")


@dataclass(frozen=True)
class SchedulerAccess:
    """A scheduler's address, and the TLS settings with which one role connects to it."""

    address: Address
    role: Role
    security: Security

    @classmethod
    def to(cls, scheduler: str, role: Role, cert: Path | None) -> "SchedulerAccess":
        """Check an address and a certificate file. Nothing is connected yet."""
        address = parse_address(scheduler)
        if not address.tls:
            if cert:
                raise UsageError("tcp:// would not use --cert", "write the address as tls://")
            return cls(address, role, Security(require_encryption=False))
        if not cert:
            hint = f"pass --cert {role}.pem, which `orca certs` makes"
            raise UsageError(f"{address} needs a certificate", hint)
        files = {f"tls_{role}_cert": str(cert), f"tls_{role}_key": None}
        trust = {"tls_ca_file": authority_in(cert, role), "tls_min_version": ssl.TLSVersion.TLSv1_3}
        return cls(address, role, Security(require_encryption=True, **trust, **files))

    async def greet(self, wait: float) -> None:
        """Check that the scheduler answers and runs this version. Dask alone would retry silently."""
        arguments = self.security.get_connection_args(self.role)
        try:
            async with (
                rpc(str(self.address), connection_args=arguments, timeout=wait) as scheduler,
                asyncio.timeout(wait + 1),
            ):
                version = (await scheduler.identity(n_workers=0)).get("orca")
        except OSError as error:
            raise self._explain(error, wait) from error
        if version is None:
            raise OrcaError(f"{self.address} is not orca's scheduler", "start one with `orca scheduler`")
        if version != __version__:
            hint = "use one version for the scheduler, the workers and `orca compare`"
            raise OrcaError(f"the scheduler has orca {version}, and this is {__version__}", hint)

    def _explain(self, error: BaseException, wait: float) -> OrcaError:
        while cause := error.__cause__:
            error = cause
        if isinstance(error, ssl.SSLCertVerificationError):
            message = f"the scheduler's certificate does not go with --cert: {error.verify_message}"
            return OrcaError(message, "use files from the same `orca certs`")
        return OrcaError(
            f"no scheduler answered at {self.address} within {wait:g} s",
            "start `orca scheduler` there, and check the host, the port, and tls:// against tcp://",
        )


@asynccontextmanager
async def using_dask(log: OnLog) -> AsyncIterator[None]:
    """Apply orca's settings, turn what Dask would print into debug messages, and end its stray tasks."""

    class Forward(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            for line in self.format(record).splitlines():
                log(Log("debug", "runner.dask", line))

    with ExitStack() as stack:
        stack.enter_context(dask.config.set(_SETTINGS))
        stack.enter_context(warnings.catch_warnings(action="ignore", category=VersionMismatchWarning))
        for logger in map(logging.getLogger, _LOGGERS):
            stack.callback(vars(logger).update, handlers=logger.handlers, propagate=logger.propagate)
            logger.handlers, logger.propagate = [Forward()], False
        before = asyncio.all_tasks()
        try:
            yield
        finally:
            for task in (strays := asyncio.all_tasks() - before):
                task.cancel()
            await asyncio.gather(*strays, return_exceptions=True)
