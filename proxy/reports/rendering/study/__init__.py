"""A study's report as tables, as sentences and as data."""
