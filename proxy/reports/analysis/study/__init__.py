"""A study's report: task against agent and model."""
