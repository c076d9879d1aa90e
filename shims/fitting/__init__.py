"""Shape a normalized request so that an upstream accepts it: its history, tools, schemas and media."""
