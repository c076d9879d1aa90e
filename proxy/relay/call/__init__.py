"""One call in flight, as the relay and the sources both see it: what is asked, and what is recorded."""
