"""One session: its summary, its conversation, where its tokens went, and what was wasted."""
