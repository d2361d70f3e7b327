"""Jev is a remote service that scores tool results. It is asked only when the setting `judge` says so."""
