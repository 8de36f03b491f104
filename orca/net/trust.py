"""The roots against which origins are verified."""

import os
import ssl
from pathlib import Path

import certifi

from orca.base.errors import OrcaError

EXTRA_ROOTS = "ORCA_TLS_UPSTREAM_CA"


def public_roots() -> Path:
    """The machine's bundle, which SSL_CERT_FILE overrides, or Mozilla's where Python knows of none."""
    return Path(ssl.get_default_verify_paths().cafile or certifi.where())


def origin_context() -> ssl.SSLContext:
    """A context that always verifies, against the public roots and any that the user adds."""
    context = ssl.create_default_context(cafile=public_roots())
    context.set_alpn_protocols(["http/1.1"])
    if extra := os.environ.get(EXTRA_ROOTS):
        try:
            context.load_verify_locations(extra)
        except OSError as error:
            raise OrcaError(
                f"{EXTRA_ROOTS}: cannot load {extra}: {error.strerror}", "name a file of PEM certificates"
            ) from None
    return context
