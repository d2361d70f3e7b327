"""Remote services that score tool results. The local judge is in `pruning`."""
