"""Interfaces of other tools that trimtab also offers."""
