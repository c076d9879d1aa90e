"""A session as a file: a recording that can be imported and replayed, a trajectory, or a page."""
