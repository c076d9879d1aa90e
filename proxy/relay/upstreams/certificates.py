"""Which certificates are trusted, and what to say when one is not."""

import os
import re
import ssl

import httpx2 as httpx

_VARIABLES = ("SSL_CERT_FILE", "SSL_CERT_DIR")  # the first that is set replaces the system's store
# OpenSSL's words, which each layer passes on as text.
_UNKNOWN_AUTHORITY = re.compile(
    r"CERTIFICATE_VERIFY_FAILED.*(self.signed certificate|unable to (get|verify the first))"
)


def tls_context() -> ssl.SSLContext:
    """Trusts SSL_CERT_FILE or SSL_CERT_DIR if one is set, and otherwise the system's store, on every platform."""
    try:
        context = httpx.create_ssl_context()
    except OSError as error:
        raise httpx.ConnectError(f"cannot read the certificates in {_store()}: {error.strerror}") from None
    # Python 3.13 began to refuse authorities that lack a formality, such as a key identifier, as many companies' own
    # do. curl and Node take them. The chain, the dates and the host's name are checked as before.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context


def advice_on(error: str) -> str:
    """Empty unless trusting another authority would help."""
    if not _UNKNOWN_AUTHORITY.search(error):
        return ""
    if _variable():
        return f"the server's certificate does not lead to an authority in {_store()}, and no other is trusted"
    return "a company's own authority belongs in the system's store, or in the file that SSL_CERT_FILE names"


def _variable() -> str:
    return next((name for name in _VARIABLES if os.environ.get(name)), "")


def _store() -> str:
    if name := _variable():
        return f"{name}={os.environ[name]}"
    return "the system's store"
