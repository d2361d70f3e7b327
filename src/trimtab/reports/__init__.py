"""Figures about whole sessions: what they cost, and what pruning would have saved."""
