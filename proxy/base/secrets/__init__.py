"""Keep credentials out of what is stored, logged, exported or told to a client.

A `Scrubber` removes the credentials that are known: a call's own, and those in the settings (`configured`). `search`
finds the ones that are not, by their `shapes` or because they are `labelled`, nearby or in `layouts` such as a table,
under any layers of `escapes`. `command` applies both to a run.
"""

from proxy.base.secrets.configured import Secret, configured_secrets
from proxy.base.secrets.names import is_secret_name
from proxy.base.secrets.scrubber import REMOVED, Scrubber, bare_url, secrets_in_headers, secrets_in_query

__all__ = [
    "REMOVED",
    "Scrubber",
    "Secret",
    "bare_url",
    "configured_secrets",
    "is_secret_name",
    "secrets_in_headers",
    "secrets_in_query",
]
