"""The images that `context_restore` gives back, for a host that wants them in its own form."""

from collections.abc import Mapping
from typing import Any

from trimtab.context.originals import images_of
from trimtab.sessions.session import Session
from trimtab.tools.definitions import RESTORE_TOOL
from trimtab.tools.restore import marker_id, restorable


def restored_images(session: Session, tool: str, arguments: Mapping[str, object]) -> list[Any]:
    """Each image is the block that the host gave trimtab. Any other tool has none."""
    if tool != RESTORE_TOOL:
        return []
    origin = marker_id(str(arguments.get("id")))
    return [image.raw for message in restorable(session) if message.origin == origin for image in images_of(message)]
