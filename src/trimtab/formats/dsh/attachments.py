"""Where DSH keeps the images that its logs name by their digests."""

import re
from pathlib import Path

from trimtab.formats.wire.content import Json, string

_DIGEST = re.compile(r"sha256:([0-9a-f]{64})")


def folder_beside(log: Path) -> Path | None:
    """The attachments of a log that lies in DSH's home, as `sessions/PROJECT/SESSION/FILE`."""
    folders = log.absolute().parents
    return folders[3] / "attachments" / "v1" if len(folders) > 3 else None


def attachment_file(block: Json, folder: Path) -> Path | None:
    """Only a digest is accepted, so that a log cannot name any other file."""
    digest = _DIGEST.fullmatch(string(block, "attachment", "attachmentId"))
    return folder / "objects" / digest[1][:2] / digest[1] if digest else None
