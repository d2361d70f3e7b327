"""A reminder from the agent, such as a to-do list, gives way to a marker once a later one has replaced it.

A reminder that is carried inside a result goes with that result's trim.
"""

from collections.abc import Iterator

from trimtab.context.change import Reason
from trimtab.context.message import Role, Source, marker
from trimtab.pruning.rules.cut import Cut, cut_at
from trimtab.pruning.snapshot import Snapshot


def cuts(snapshot: Snapshot, start: int) -> Iterator[Cut]:
    index, log = snapshot.index, snapshot.log
    if not snapshot.settings.drop_old_reminders or not index.reminder_topics:
        return
    for at, message in enumerate(snapshot.messages[start:], start):
        topic = index.reminder_topics.get(message.origin)
        if topic is None or message.source is not Source.INJECTED or message.origin in snapshot.input.pins:
            continue
        latest = index.latest_reminders[topic]
        is_replaced = latest != message.origin and log.surface.current(latest) is not None
        can_change = message.role is Role.USER or snapshot.input.capabilities.keeps_roles
        if is_replaced and can_change and log.whole(message) is message:
            text = marker(message.origin, f"older {topic} hidden; {snapshot.note}")
            cut = cut_at(snapshot, at, message.with_text(text, id=snapshot.version_id(message)), Reason.OLD_REMINDER)
            if cut.freed_tokens > 0:
                yield cut
