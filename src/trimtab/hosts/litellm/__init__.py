"""trimtab as a callback of the LiteLLM proxy."""
