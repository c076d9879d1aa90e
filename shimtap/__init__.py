"""The types of the `shimtap` fixture for pytest: see docs/reference/pytest.md. No other Python name is public."""

from shimtap._fixture import Call, Drift, Shimtap, ShimtapWarning

__all__ = ["Call", "Drift", "Shimtap", "ShimtapWarning"]
