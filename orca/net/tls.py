"""TLS: which hosts are decrypted, how a sandbox trusts the run's CA, and how real servers are verified."""

import functools
import os
import ssl
from collections.abc import Sequence
from pathlib import Path

import certifi

from orca.base.dialling import Dialling
from orca.base.errors import OrcaError, UsageError
from orca.net.addresses import HostPort, parse_patterns

EXTRA_ROOTS = "ORCA_TLS_UPSTREAM_CA"

MODEL_HOSTS = (
    "api.anthropic.com",
    "api.openai.com",
    "chatgpt.com",
    "*.chatgpt.com",
    "generativelanguage.googleapis.com",
    "api.cohere.com",
    "api.deepseek.com",
    "api.fireworks.ai",
    "api.groq.com",
    "api.kilo.ai",
    "api.mistral.ai",
    "api.together.xyz",
    "api.x.ai",
    "api.xiaomimimo.com",
    "token-plan-ams.xiaomimimo.com",
    "token-plan-cn.xiaomimimo.com",
    "token-plan-sgp.xiaomimimo.com",
    "inference-api.nousresearch.com",
    "openrouter.ai",
)
"""Decrypted by default. Sign-in hosts are left out: a login is nothing that a replay needs."""

BUNDLE_VARIABLES = (
    "SSL_CERT_FILE",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "AWS_CA_BUNDLE",
    "DENO_CERT",
    "GIT_SSL_CAINFO",
)
"""Each replaces its program's roots, so the file that they name holds the public roots too."""


def parse_hosts(spec: str | None) -> list[str]:
    """Read `--tls-hosts`: `a,b` replaces the default list and `+a,+b` extends it."""
    if spec is None:
        return list(MODEL_HOSTS)
    entries = [entry.strip() for entry in spec.split(",") if entry.strip()]
    extends = {entry.startswith("+") for entry in entries}
    if len(extends) != 1:
        problem = "mixes +HOST with HOST" if entries else "names no host"
        raise UsageError(f"--tls-hosts {problem}", "write a,b to replace the list, or +a,+b to add to it")
    named = parse_patterns((entry.removeprefix("+") for entry in entries), "--tls-hosts")
    return list(dict.fromkeys([*(MODEL_HOSTS if True in extends else ()), *map(str, named)]))


class Interception:
    """One run's CA, and the hosts whose traffic is decrypted with it."""

    def __init__(self, hosts: Sequence[str]) -> None:
        from orca.net.authority import CertificateAuthority  # cryptography is slow to load

        self._patterns = parse_patterns(hosts, "--tls-hosts")
        self._authority = CertificateAuthority()
        self.context_for = functools.lru_cache(maxsize=256)(self._authority.server_context)
        """A server context with a certificate for the given host alone."""
        self.hosts = [str(pattern) for pattern in self._patterns]
        self.ports = sorted({pattern.port for pattern in self._patterns if pattern.port})
        self.ca_sha256 = self._authority.sha256

    def covers(self, peer: HostPort) -> bool:
        """Whether traffic to this host and port is decrypted."""
        return any(pattern.covers(peer) for pattern in self._patterns)

    def files(self, folder: str) -> dict[str, bytes]:
        """The certificates to write under `folder` in the sandbox. No key is among them."""
        own = self._authority.pem
        return {f"{folder}/ca.pem": own, f"{folder}/bundle.pem": own + public_roots().read_bytes()}

    def env(self, folder: str) -> dict[str, str]:
        """The variables that point clients at `files`."""
        bundles = dict.fromkeys(BUNDLE_VARIABLES, f"{folder}/bundle.pem")
        return {"NODE_EXTRA_CA_CERTS": f"{folder}/ca.pem", **bundles}


def public_roots() -> Path:
    """The machine's bundle, which SSL_CERT_FILE overrides, or Mozilla's where Python knows of none."""
    return Path(ssl.get_default_verify_paths().cafile or certifi.where())


def origin_context(dialling: Dialling) -> ssl.SSLContext:
    """A context that always verifies, against the public roots and any that the user adds."""
    context = ssl.create_default_context(cafile=public_roots())
    context.set_alpn_protocols(["http/1.1"])
    for source, roots in {
        EXTRA_ROOTS: os.environ.get(EXTRA_ROOTS),
        "NODE_EXTRA_CA_CERTS": dialling.roots,
    }.items():
        try:
            if roots:
                context.load_verify_locations(roots)
        except OSError as error:
            raise OrcaError(
                f"{source}: cannot load {roots}: {error.strerror}", "name a file of PEM certificates"
            ) from None
    if dialling.certificate:
        try:  # a function, since OpenSSL would ask on the terminal for a passphrase that is missing
            context.load_cert_chain(dialling.certificate, dialling.key, lambda: dialling.passphrase)
        except OSError as error:
            cause = (
                "it, its key or the passphrase is wrong"
                if isinstance(error, ssl.SSLError)
                else error.strerror
            )
            hint = "give the certificate and its key as PEM files"
            raise OrcaError(
                f"cannot load the client certificate {dialling.certificate}: {cause}", hint
            ) from None
    return context
