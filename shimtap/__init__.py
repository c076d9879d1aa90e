"""The types of the `shimtap` fixture for pytest, which docs/pytest.md describes. No other Python name is public."""

from shimtap._fixture import Call, Drift, Shimtap

__all__ = ["Call", "Drift", "Shimtap"]
