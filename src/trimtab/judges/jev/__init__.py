"""Jev, the remote judge. It is asked only when the setting `judge` says so."""
