"""The distinct system prompts in a store, and how they differ."""
