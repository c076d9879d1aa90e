"""What a recorded session would have been with one change: its cost by `projection`, or the model's `answers`."""
