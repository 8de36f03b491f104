"""One PEM file for each role: its key, its certificate, and last the authority's certificate."""

import ssl
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Literal

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from cryptography.x509.oid import ExtendedKeyUsageOID

from orca.base.dirs import write_private
from orca.base.errors import OrcaError, UsageError
from orca.net.authority import CLOCK_SKEW, x509_name

Role = Literal["scheduler", "worker", "client"]

MAX_DAYS = 3650
_DIALS, _LISTENS = ExtendedKeyUsageOID.CLIENT_AUTH, ExtendedKeyUsageOID.SERVER_AUTH
_USES: dict[Role, list[x509.ObjectIdentifier]] = {
    "scheduler": [_DIALS, _LISTENS],
    "worker": [_DIALS, _LISTENS],
    "client": [_DIALS],
}


def make_certificates(folder: Path, days: int) -> tuple[dict[Role, Path], datetime]:
    """Write the three files, and return them and their expiry. The authority's key is thrown away."""
    if not 1 <= days <= MAX_DAYS:
        raise UsageError(f"--days must be from 1 to {MAX_DAYS}")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        hint = "give a new or empty folder; new certificates do not work with the old ones"
        raise OrcaError(f"{folder} exists already", hint)
    now, signer = datetime.now(UTC), ec.generate_private_key(ec.SECP256R1())
    expires, issuer = now + timedelta(days=days), x509_name(f"orca runners {x509.random_serial_number():x}")

    def signed(subject: x509.Name, key: ec.EllipticCurvePrivateKey, use: x509.ExtensionType) -> bytes:
        serial, start = x509.random_serial_number(), now - CLOCK_SKEW
        draft = x509.CertificateBuilder(issuer, subject, key.public_key(), serial, start, expires)
        return draft.add_extension(use, critical=True).sign(signer, SHA256()).public_bytes(Encoding.PEM)

    authority = signed(issuer, signer, x509.BasicConstraints(ca=True, path_length=0))
    paths = {role: folder / f"{role}.pem" for role in _USES}
    for role, path in paths.items():
        key = ec.generate_private_key(ec.SECP256R1())
        private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
        own = signed(x509_name(f"orca {role}"), key, x509.ExtendedKeyUsage(_USES[role]))
        write_private(path, private + own + authority)
    write_private(folder / ".gitignore", b"*\n")
    return paths, expires


def authority_in(path: Path, role: Role) -> str:
    """Check that a PEM file is valid for `role`, and return the authority's certificate in it."""
    hint = f"give the {role}.pem that `orca certs` made"
    try:
        own, *_, authority = x509.load_pem_x509_certificates(path.read_bytes())
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(path, password="")
    except (ValueError, ssl.SSLError):
        raise OrcaError(f"{path} does not hold a key, its certificate and their authority", hint) from None
    except OSError as error:
        raise OrcaError(f"cannot read {path}: {error.strerror}", hint) from error
    if own.not_valid_after_utc < datetime.now(UTC):
        hint = "make a new set with `orca certs`, and hand it out"
        raise OrcaError(f"{path} expired on {own.not_valid_after_utc:%Y-%m-%d}", hint)
    for uses in (e.value for e in own.extensions if isinstance(e.value, x509.ExtendedKeyUsage)):
        if not set(_USES[role]) <= set(uses):
            raise OrcaError(f"{path} is not a {role}'s certificate", hint)
    return authority.public_bytes(Encoding.PEM).decode()
