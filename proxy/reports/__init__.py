"""What the records show: `analysis/` works it out, and `rendering/` writes it as text."""
