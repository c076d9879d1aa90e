"""Reports as text: lines and tables for a terminal, Markdown and CSV."""
