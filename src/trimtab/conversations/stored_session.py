"""The name by which `past/` and `reports/` still ask for a session that stores its log."""

from functools import partialmethod
from typing import TYPE_CHECKING

from trimtab.sessions.session import Session

if TYPE_CHECKING:
    StoredSession = Session
else:

    class StoredSession(Session):
        __init__ = partialmethod(Session.__init__, stores_log=True)
