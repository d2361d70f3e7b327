"""See, edit and prune what a coding agent's model sees. Only the names in `__all__` are public."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from trimtab.context.prices import CachePrices
    from trimtab.hosts.library.trimmer import Trimmer

__all__ = ["CachePrices", "Trimmer"]

_MODULES = {"CachePrices": "trimtab.context.prices", "Trimmer": "trimtab.hosts.library.trimmer"}


def __getattr__(name: str) -> object:
    # The import waits until here, so that the command line does not pay for the engine before it needs it.
    if name not in _MODULES:
        raise AttributeError(f"module 'trimtab' has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)
