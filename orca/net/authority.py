"""A certificate authority that lasts for one run. None of its keys ever reaches a file."""

import os
import secrets
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from orca.net.addresses import literal

LIFETIME = timedelta(hours=24)
CLOCK_SKEW = timedelta(hours=1)
"""How far a virtual machine's clock may lag behind the host's."""


class CertificateAuthority:
    """Signs a certificate for each decrypted host."""

    def __init__(self) -> None:
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = x509_name(f"orca run CA {secrets.token_hex(4)}")
        self._minted = datetime.now(UTC)
        certificate = (
            self._draft(self._name, self._key, signs=True)
            .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
            .sign(self._key, SHA256())
        )
        self.pem = certificate.public_bytes(Encoding.PEM)
        self.sha256 = certificate.fingerprint(SHA256()).hex()

    def server_context(self, host: str) -> ssl.SSLContext:
        """A context that answers as `host`."""
        key = ec.generate_private_key(ec.SECP256R1())
        address = literal(host)
        name = x509.IPAddress(address) if address else x509.DNSName(host)
        certificate = (
            self._draft(x509_name("orca"), key, signs=False)
            .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
            .add_extension(x509.SubjectAlternativeName([name]), critical=False)
            .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
            .sign(self._key, SHA256())
        )
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        # h2 is chosen only for a client that offers nothing else, since a WebSocket needs HTTP/1.1.
        context.set_alpn_protocols(["http/1.1", "h2"])
        with (
            _piped(certificate.public_bytes(Encoding.PEM)) as certificate_path,
            _piped(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())) as key_path,
        ):
            context.load_cert_chain(certificate_path, key_path)
        return context

    def _draft(
        self, subject: x509.Name, key: ec.EllipticCurvePrivateKey, *, signs: bool
    ) -> x509.CertificateBuilder:
        usage = x509.KeyUsage(
            digital_signature=True,
            content_commitment=False,
            key_encipherment=False,
            data_encipherment=False,
            key_agreement=False,
            key_cert_sign=signs,
            crl_sign=signs,
            encipher_only=False,
            decipher_only=False,
        )
        issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key())
        start, end = self._minted - CLOCK_SKEW, self._minted + LIFETIME
        return (
            x509.CertificateBuilder(
                self._name, subject, key.public_key(), x509.random_serial_number(), start, end
            )
            .add_extension(usage, critical=True)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
            .add_extension(issuer, critical=False)
        )


def x509_name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


@contextmanager
def _piped(data: bytes) -> Iterator[str]:
    """A path that reads as `data`, which must fit a pipe. `ssl` loads keys from paths only."""
    reading, writing = os.pipe()
    try:
        with open(writing, "wb") as pipe:
            pipe.write(data)
        yield f"/dev/fd/{reading}"
    finally:
        os.close(reading)
