"""Adapters for agent frameworks. Each module imports its framework, so none is imported here."""
