"""Which stored conversation a request's history belongs to, and how it has changed. No I/O."""
