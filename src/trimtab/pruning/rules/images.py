"""A screenshot that later ones have replaced gives way to a marker. An image that a person attached is no result."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping

from msgspec import structs

from trimtab.context.change import Reason
from trimtab.context.message import Message, Role, marker
from trimtab.context.originals import images_of
from trimtab.pruning.guards import GuardOverride, guard
from trimtab.pruning.index import Output
from trimtab.pruning.rules.cut import Cut, cut_at
from trimtab.pruning.snapshot import Snapshot

KEPT_SCREENSHOTS = 2  # The model often compares the screen after an action with the screen before it.

_SCREENSHOT_PATH = re.compile(r"screen|shot|capture|snap", re.IGNORECASE)


def replaced(snapshot: Snapshot, start: int, override: GuardOverride) -> Iterator[int]:
    """The positions, from `start` on, of the results whose images later ones have replaced."""
    if not snapshot.settings.drop_old_images:
        return
    later = Counter[tuple[str, ...]]()
    for at in reversed(range(start, len(snapshot.messages))):
        result = snapshot.messages[at]
        if result.role is Role.TOOL and result.image_tokens and result.origin in snapshot.index.outputs:
            subject, kept_count = _subject(snapshot.index.outputs[result.origin])
            if later[subject] >= (1 if override else kept_count) and not guard(result, snapshot, override):
                yield at
            later[subject] += 1


def _subject(output: Output) -> tuple[tuple[str, ...], int]:
    """What an image shows, and how many images of that are kept. Different files do not replace each other."""
    paths = output.action.viewed
    if not paths:
        return (output.call.name if output.call else "",), KEPT_SCREENSHOTS
    if all(map(_SCREENSHOT_PATH.search, paths)):
        return ("screenshot files",), KEPT_SCREENSHOTS
    return paths, 1


def cuts(snapshot: Snapshot, start: int, override: GuardOverride, trims: Mapping[int, Cut]) -> Iterator[Cut]:
    """A result changes only once in a batch, so the cut of its images includes its trim, if it has one."""
    for at in replaced(snapshot, start, override):
        result, trim = snapshot.messages[at], trims.get(at)
        text = (trim.shown if trim else result).text + _marker(result, snapshot)
        images = images_of(result)
        bare = structs.replace(result, blocks=tuple(block for block in result.blocks if block not in images))
        cut = cut_at(snapshot, at, bare.with_text(text, id=snapshot.version_id(result)), Reason.OLD_IMAGE)
        if trim:
            yield cut._replace(risk=trim.risk, kept=trim.kept)
        elif snapshot.log.whole(result) is result:
            yield cut._replace(kept=((0, len(result.text)),))
        elif earlier := snapshot.index.cut_behind(result):
            yield cut._replace(kept=earlier.kept)


def marker_of(result: Message, snapshot: Snapshot) -> str:
    """The end of a result's text that stands for images which have gone. A later trim keeps it."""
    whole = snapshot.log.whole(result)
    return _marker(whole, snapshot) if whole.image_tokens > result.image_tokens else ""


def without_marker(result: Message) -> str:
    before, found, _ = result.text.rpartition(marker(result.origin, "older image").removesuffix("]"))
    return before.removesuffix("\n") if found else result.text


def _marker(result: Message, snapshot: Snapshot) -> str:
    noun = "images" if len(images_of(result)) > 1 else "image"
    line = marker(result.origin, f"older {noun} hidden; {snapshot.note}")
    return f"\n{line}" if result.text else line
