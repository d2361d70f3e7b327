"""Knowing of this user's other proxies, which share the store."""

import time
from contextlib import suppress
from pathlib import Path

from yarl import URL

from trimtab.hosts.loopback import LOOPBACK_HOST
from trimtab.hosts.proxy.running import is_only_proxy

KEPT_S = 10


class Siblings:
    """A proxy leaves a note with its address beside the store. So no other server is sent a header of trimtab's."""

    def __init__(self, home: Path | None) -> None:
        self._home, self._notes, self._expires = home, "", 0.0

    def are_absent(self) -> bool:
        """With a store that has no folder, nothing is known of them."""
        return self._home is not None and is_only_proxy(self._home)

    def serves(self, url: URL) -> bool:
        """Whether the upstream is one of them, which would log and prune each request again."""
        if self._home is None or not LOOPBACK_HOST.fullmatch(url.host_port_subcomponent or ""):
            return False
        if self._expires < time.monotonic():
            self._expires = time.monotonic() + KEPT_S
            with suppress(OSError, ValueError):
                self._notes = "".join(note.read_text("utf-8") for note in (self._home / "running").glob("*.json"))
        return f"//127.0.0.1:{url.port}/" in self._notes
