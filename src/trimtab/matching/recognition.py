"""Finding removed messages in a history by their traces.

Content alone is not enough: a person may type the same words again, and a model may read the same file again. So the
message must also stand in the same place of the same conversation. Where that cannot be told, it counts as removed.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from trimtab.context.message import Message, Role, Source
from trimtab.matching.fingerprints import (
    ALIKE_SHARE,
    MIN_PHRASES,
    CallId,
    bare_id,
    calls_digest,
    digest,
    landmark,
    likeness,
    parts_of,
    phrases,
)
from trimtab.matching.match import Threads
from trimtab.matching.traces import NEIGHBOURS, Neighbourhood, Trace

REACH = NEIGHBOURS + 2  # A client may have put in a reminder, or split a message.
ENOUGH_SIGNS = 2
ALIKE_IN_PLACE_SHARE = 0.25  # So little is enough where a message stands exactly where the removed one stood.

_SHORTENED = re.compile(r"…\d+ tokens truncated…")  # Codex cuts the middle out of the oldest prompt that it keeps.


class Removal(NamedTuple):
    trace: Trace
    thread: str | None  # The edit was made in a conversation of this thread.
    session: str  # This is the row key of that conversation.


class Fit(NamedTuple):
    """How well a message fits a trace. The greater is the better."""

    has_origin: bool
    has_call_id: bool
    neighbours_in_place: int
    has_content: bool
    neighbours: int
    nearness: int


class Recogniser:
    """It looks for traces among some positions of one history."""

    def __init__(
        self, messages: Sequence[Message], positions: Collection[int], threads: Threads, sent: Sequence[Message] = ()
    ) -> None:
        """`messages` are redacted. A trace may be older than a redaction, so the messages as `sent` count too."""
        self._history, self._threads, self._sent = Neighbourhood(messages), threads, sent or messages
        self._positions = set(positions)
        self._last_typed = max((at for at, one in enumerate(messages) if one.source is Source.PERSON), default=-1)
        self._summary = max((at for at in positions if messages[at].source is Source.SUMMARY), default=None)
        carried = () if self._summary is None else _carried_positions(messages, self._summary)
        self._carried = self._positions.intersection(carried)
        self._shortened = {at for at in self._carried if _SHORTENED.search(messages[at].text)}
        self._landmarks: dict[int, set[str]] = {}
        self._phrases: dict[int, frozenset[str]] = {}
        self._id_digests: dict[int, set[str]] = {}
        self._by_sign: dict[str, set[int]] = defaultdict(set)
        self._contents = {at: {digest(text) for text in self._texts(at)} for at in positions}
        self._calls = {at: self._call_digests(at) for at in positions}
        for at in positions:
            following = (one for other in self._history.after(at, REACH) for one in self._landmarks_at(other))
            for sign in (*self._contents[at], *self._calls[at], *following):
                self._by_sign[sign].add(at)

    def fits(self, removal: Removal) -> list[tuple[Fit, int]]:
        """The positions that may hold the removed message, the likeliest first."""
        trace, signs = removal.trace, (removal.trace.content, removal.trace.call, *removal.trace.after)
        candidates = {at for sign in signs for at in self._by_sign.get(sign, ())} | self._shortened
        fits = ((self._fit(removal, at), at) for at in candidates if self._history.messages[at].role is trace.role)
        return sorted((*((fit, at) for fit, at in fits if fit), *self._summary_fits(removal)), reverse=True)

    def _summary_fits(self, removal: Removal) -> Iterator[tuple[Fit, int]]:
        """A summary first shows as the model's reply. An edit of that passes to the message that the client makes."""
        passage, at = removal.trace.summary, self._summary
        if passage is None or at is None or self._history.messages[at].role is removal.trace.role:
            return
        is_telling = self._is_own_thread(removal) or len(removal.trace.phrases) >= MIN_PHRASES
        if is_telling and any(passage.place_in(message.text) for message in self._versions(at)):
            yield Fit(False, False, 0, has_content=True, neighbours=0, nearness=0), at

    def _fit(self, removal: Removal, at: int) -> Fit | None:
        trace, history = removal.trace, self._history
        before, in_place_before = self._shared(trace.before, history.before(at, REACH))
        after, in_place_after = self._shared(trace.after, history.after(at, REACH))
        calls = history.calls(at)
        fit = Fit(
            has_origin=history.messages[at].origin == trace.origin,
            has_call_id=bool(calls and trace.call_id and trace.call_id.fits(calls[0].id)),
            neighbours_in_place=in_place_before + in_place_after,
            has_content=trace.content in self._contents[at],
            neighbours=before + after,
            nearness=-abs(at - trace.position),
        )
        has_call = trace.call in self._calls[at]
        if fit.has_origin and (self._is_own_thread(removal) or trace.first_reply == history.first_reply != ""):
            return fit
        if fit.has_call_id and trace.call_id and trace.call_id.is_unique and (has_call or fit.has_content):
            return fit
        if at in self._carried and not trace.call and self._is_carried_copy(removal, fit, at):
            return fit
        if self._is_first_prompt_after_summary(at):
            return None
        signs = fit.neighbours + fit.has_call_id + (at == trace.position)
        signs += fit.has_call_id and self._is_own_thread(removal)
        if signs < ENOUGH_SIGNS or not self._is_same_conversation(removal, fit):
            return None
        if trace.call:
            # A model that starts again from the same place may make the same call, but other things follow it.
            is_resent = history.replies.get(at, at) in self._positions and (bool(after) or not trace.after)
            is_same = has_call and (fit.has_call_id or is_resent)
            return fit if is_same and (trace.role is Role.ASSISTANT or self._is_alike(trace, at, ALIKE_SHARE)) else None
        # In the same way a person may go back, and type the same or nearly the same again.
        is_resent = bool(after) or (fit.has_content and at < self._last_typed)
        is_in_place = in_place_after >= ENOUGH_SIGNS and at == trace.position
        share = ALIKE_IN_PLACE_SHARE if is_in_place else ALIKE_SHARE
        return fit if is_resent and self._is_alike(trace, at, share) else None

    def _is_carried_copy(self, removal: Removal, fit: Fit, at: int) -> bool:
        """A compaction has taken the message's neighbours, so its words must do."""
        trace = removal.trace
        if not (fit.has_content or (at in self._shortened and self._is_alike(trace, at, ALIKE_IN_PLACE_SHARE))):
            return False
        if self._is_own_thread(removal) or len(trace.phrases) >= MIN_PHRASES:
            return True
        # A few words may stand in any conversation. A fork also repeats the reminder that its source opened with.
        return any(trace.opening in self._landmarks_at(other) for other in self._positions)

    def _is_first_prompt_after_summary(self, at: int) -> bool:
        """Claude Code puts the same notes around that prompt after each compaction, so its neighbours say nothing."""
        later = self._history.messages[at:]
        is_newest = at == self._last_typed and all(message.role is not Role.ASSISTANT for message in later)
        return is_newest and self._summary is not None and self._summary < at

    def _is_own_thread(self, removal: Removal) -> bool:
        return removal.thread is not None and removal.thread in self._threads

    def _is_same_conversation(self, removal: Removal, fit: Fit) -> bool:
        trace, is_unnamed = removal.trace, removal.thread is None and self._threads.own is None
        if self._is_own_thread(removal) or trace.first_reply == self._history.first_reply != "":
            return True
        if any(map(self._has_id, trace.near_ids)) or (is_unnamed and trace.opening in self._landmarks_at(0)):
            return True
        # Two runs of one task may take the same steps, but their calls have other ids.
        has_other_ids = bool(trace.near_ids) or (trace.call_id is not None and not fit.has_call_id)
        return not has_other_ids and fit.neighbours >= (ENOUGH_SIGNS if is_unnamed else NEIGHBOURS)

    def _is_alike(self, trace: Trace, at: int, share: float) -> bool:
        if trace.content in self._contents[at]:
            return True
        if at not in self._phrases:
            self._phrases[at] = frozenset().union(*map(phrases, self._texts(at)))
        return likeness(trace.phrases, self._phrases[at]) >= share

    def _has_id(self, call_id: CallId) -> bool:
        if call_id.length not in self._id_digests:
            ids = (call.id for message in self._history.messages for call in message.calls)
            self._id_digests[call_id.length] = {digest(bare_id(one)[: call_id.length]) for one in ids}
        return call_id.digest in self._id_digests[call_id.length]

    def _shared(self, landmarks: Sequence[str], positions: range) -> tuple[int, int]:
        """How many of the landmarks are at these positions, and how many of them at the very same distance."""
        found = [self._landmarks_at(at) for at in positions]
        in_place = sum(one in there for one, there in zip(landmarks, found, strict=False))
        return len(set(landmarks) & set().union(*found)), in_place

    def _landmarks_at(self, at: int) -> set[str]:
        if at not in self._landmarks:
            self._landmarks[at] = set(map(landmark, self._versions(at)))
        return self._landmarks[at]

    def _call_digests(self, at: int) -> set[str]:
        """A result's call may have been redacted too."""
        reply, calls = self._history.replies.get(at, at), self._history.calls(at)
        logged = self._history.messages[reply].calls
        wanted = [logged.index(call) for call in calls]
        versions = (one.calls for one in self._versions(reply) if len(one.calls) == len(logged))
        return {calls_digest(version[index] for index in wanted) for version in versions} if calls else set()

    def _texts(self, at: int) -> set[str]:
        return {text for message in self._versions(at) for text in parts_of(message)}

    def _versions(self, at: int) -> Iterator[Message]:
        yield self._history.messages[at]
        if self._sent[at].blocks != self._history.messages[at].blocks:
            yield self._sent[at]


def _carried_positions(messages: Sequence[Message], summary: int) -> list[int]:
    """What a client may have carried over a compaction: prompts ahead of the summary, and the reply right behind it."""
    ahead = [at for at in range(summary) if messages[at].source is Source.PERSON]
    following = next((at for at in range(summary + 1, len(messages)) if messages[at].source is not Source.INJECTED), 0)
    return ahead + [following] * (messages[following].role is Role.ASSISTANT)


def removed_positions(removals: Sequence[Removal], recogniser: Recogniser) -> Iterator[tuple[Removal, Fit, int]]:
    """Each removal that fits somewhere, with its best place. Two messages of one edit never take the same."""
    taken: set[tuple[str, str, int, int]] = set()
    for removal in removals:
        group = (removal.session, removal.trace.edit, removal.trace.part)
        if best := next(((fit, at) for fit, at in recogniser.fits(removal) if (*group, at) not in taken), None):
            taken.add((*group, best[1]))
            yield removal, *best
