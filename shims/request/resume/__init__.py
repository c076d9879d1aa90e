"""An agent sends its whole history on every turn. These let each pass over it go on from where the last one got to."""
