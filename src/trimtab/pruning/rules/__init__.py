"""Each kind of cut has a module here, which says what may go and what stands in its place, but never when."""
