"""What all dialects share for reading and writing their bytes: frames, readers, writers and transcripts."""
