"""What the user can set. docs/settings.md describes each setting."""

from proxy.settings.loading import load_settings
from proxy.settings.model import Settings
from proxy.settings.tables import PriceTable, UpstreamTable
from proxy.settings.values import OFFLINE

__all__ = ["OFFLINE", "PriceTable", "Settings", "UpstreamTable", "load_settings"]
