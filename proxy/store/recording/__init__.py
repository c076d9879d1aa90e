"""The recording file, which `export` writes and `import` and replay read, and the masking of its secrets."""
