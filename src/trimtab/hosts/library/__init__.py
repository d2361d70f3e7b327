"""trimtab as a library, for people who write their own agent loop."""
