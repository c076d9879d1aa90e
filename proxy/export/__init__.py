"""A session as a file: a recording, a trajectory or a page."""
