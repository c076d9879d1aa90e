"""What the user can set. docs/reference/settings.md describes each setting."""

from proxy.base.settings.loading import load_settings
from proxy.base.settings.model import Settings
from proxy.base.settings.tables import PriceTable, UpstreamTable
from proxy.base.settings.values import OFFLINE

__all__ = ["OFFLINE", "PriceTable", "Settings", "UpstreamTable", "load_settings"]
