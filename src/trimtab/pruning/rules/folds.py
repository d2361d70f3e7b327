"""A run of turns becomes one message: a record of each turn, and the excerpts that are likely to be used again."""

from collections.abc import Sequence
from functools import cached_property

from trimtab.context.change import Reason
from trimtab.context.families import keeps_its_way_of_editing
from trimtab.context.folds import FoldedTurn, fold_of
from trimtab.context.message import Message, Opaque, Role, Source, Text
from trimtab.context.turns import is_answer
from trimtab.pruning.judge.folded import FoldScores
from trimtab.pruning.notices import is_notice
from trimtab.pruning.rules.cut import Cut, step_at
from trimtab.pruning.rules.fold_excerpts import excerpts
from trimtab.pruning.rules.fold_record import quoted_steps, record
from trimtab.pruning.situation import Situation

# A provider acts on these blocks only where they stand: they define tools, or replace all that came before them.
_LOADING_KINDS = ("tool_reference", "tool_search_output", "tool_search_tool_result")
_COMPACTION_KIND = "compaction"


class Fold:
    """The fold of one run of the surface. Its size can be guessed before any line is scored."""

    def __init__(self, situation: Situation, start: int, stop: int, newest_steps: str = "") -> None:
        self._situation, self.start, self.stop, self._newest_steps = situation, start, stop, newest_steps
        self.hidden = tuple(situation.messages[start:stop])
        self.hidden_tokens = situation.sizes.total(self.hidden)

    @classmethod
    def before(cls, stop: int, situation: Situation) -> "Fold | None":
        """The largest run that ends at or before a reply. What opens the conversation stays as it is."""
        messages, runs, start = situation.messages, list[Fold](), None
        fixed = set() if situation.input.capabilities.keeps_roles else _staying(messages[:stop])
        for at, message in enumerate(messages[:stop]):
            if at in fixed or _is_barrier(at, situation):
                runs += [] if start is None else [cls(situation, start, at)]
                start = None
            elif start is None and (message.source is Source.FOLD or (at and _starts_reply(messages, at))):
                start = at
        runs += [] if start is None else [cls(situation, start, stop)]
        return max(runs, key=lambda run: run.hidden_tokens, default=None)

    def with_newest_steps(self) -> "Fold":
        """The fold that also takes the steps behind this one, and quotes them whole, or else this fold."""
        messages = self._situation.messages
        last_result = max((at for at, message in enumerate(messages) if message.role is Role.TOOL), default=0)
        longer, steps = Fold.before(last_result + 1, self._situation), messages[self.stop : last_result + 1]
        has_attachment = any(type(block) is Opaque for message in steps for block in message.blocks)
        if (
            not steps
            or has_attachment
            or longer is None
            or (longer.start, longer.stop) != (self.start, last_result + 1)
        ):
            return self
        return Fold(self._situation, longer.start, longer.stop, quoted_steps(steps))

    @cached_property
    def cached_tokens(self) -> int:
        """The record of the fold that opens the run. The next one starts with the same text."""
        first = self.hidden[0]
        return self._situation.sizes.tokens(first) - self._closing_tokens(first) if first.source is Source.FOLD else 0

    def guessed_excerpts_tokens(self, budget_tokens: float) -> float:
        earlier = sum(self._closing_tokens(message) for message in self.hidden if message.source is Source.FOLD)
        return min(max(self._situation.policy.guessed_excerpts_share * self._original_tokens, earlier), budget_tokens)

    @cached_property
    def record_tokens(self) -> int:
        """The size of all that would stand in the run's place, without any excerpts."""
        if not self._turns:
            return self.hidden_tokens
        return self._situation.sizes.total([self._message(""), *self._parts[1]])

    def cut(self, budget_tokens: float) -> Cut | None:
        """`budget_tokens` bounds the excerpts. None means that the fold would free nothing."""
        situation, (covered, staying) = self._situation, self._parts
        if self.record_tokens >= self.hidden_tokens:
            return None
        chosen = ""
        if budget_tokens > 0:
            kept = "\n".join(block.text for turn in self._turns for block in turn.blocks if type(block) is Text)
            scores = situation.score_folded(covered, kept + self._newest_steps, self.stop)
            budget_tokens = min(budget_tokens, situation.policy.most_excerpts_share * self._original_tokens)
            chosen = self._excerpts(scores, budget_tokens)
        shown = self._message(chosen)
        freed = self.hidden_tokens - situation.sizes.total([shown, *staying])
        return Cut(self.start, self.hidden, shown, Reason.FOLD, freed, staying=staying) if freed > 0 else None

    def _excerpts(self, scores: FoldScores, budget_tokens: float) -> str:
        """Calibrated chances can say how much to keep. Others only rank, so they first fill the usual size."""
        situation, policy, scale = self._situation, self._situation.policy, self._situation.sizes.scale
        if keeps_its_way_of_editing(situation.input.model.name or ""):
            return excerpts(scores.calibrated(), 0, budget_tokens, policy.excerpt_worth, scale)
        usual_tokens = min(policy.usual_excerpts_share * self._original_tokens, policy.usual_excerpts_tokens)
        return excerpts(scores, usual_tokens, budget_tokens, policy.excerpt_worth, scale)

    def _message(self, chosen: str) -> Message:
        return fold_of(self._turns, self._situation.note, "\n".join(filter(None, [chosen, self._newest_steps])))

    @cached_property
    def _original_tokens(self) -> float:
        originals = self._situation.log.originals(self.hidden)
        return self._situation.sizes.scale * sum(message.tokens - message.reasoning_tokens for message in originals)

    @cached_property
    def _turns(self) -> list[FoldedTurn]:
        situation = self._situation
        answers_tokens = min(situation.policy.answers_tokens, situation.share_of_limit(situation.policy.answers_share))
        return record(self._parts[0], situation, answers_tokens)

    @cached_property
    def _parts(self) -> tuple[list[Message], tuple[Message, ...]]:
        """The messages that the fold covers, with those of earlier folds, and the ones that stay behind it."""
        staying, covers = _staying(self.hidden), self._situation.log.covers
        last_places = {message.text: at for at, message in enumerate(self.hidden) if message.role is Role.SYSTEM}
        covered, kept = list[Message](), list[Message]()
        for at, message in enumerate(self.hidden):
            if at in staying and not self._may_be_covered(message, is_repeated=last_places.get(message.text, at) > at):
                kept.append(message)
            else:
                covered += covers[message.origin] if message.source is Source.FOLD else [message]
        return covered, tuple(kept)

    def _may_be_covered(self, message: Message, *, is_repeated: bool) -> bool:
        """Whether a later system message says the same or replaces what this one says, or the record can say it."""
        index = self._situation.index
        if message.role is not Role.SYSTEM or not message.text or message.origin in self._situation.input.pins:
            return False
        topic = index.reminder_topics.get(message.origin)
        is_replaced = topic is not None and index.latest_reminders[topic] != message.origin
        return is_repeated or is_replaced or is_notice(message)

    def _closing_tokens(self, fold: Message) -> int:
        closing = Message(id="", origin="", role=fold.role, source=fold.source, blocks=fold.blocks[-1:])
        return self._situation.sizes.tokens(closing)


def _starts_reply(messages: Sequence[Message], at: int) -> bool:
    return messages[at].role is Role.ASSISTANT and messages[at - 1].role is not Role.ASSISTANT


def _is_barrier(at: int, situation: Situation) -> bool:
    """A fold takes no system prompt, no summary of the agent's, and no fold that a person has pinned."""
    message, before = situation.messages[at], situation.messages[at - 1]
    if message.source in (Source.PROMPT, Source.SUMMARY) or _holds(message, (_COMPACTION_KIND,)):
        return True
    if message.source is Source.FOLD:
        return message.origin in situation.input.pins
    return is_answer(message) and before.source is Source.SUMMARY  # OpenCode's summary is such an answer.


def _staying(messages: Sequence[Message]) -> set[int]:
    """The positions of what loses its force in a quote: system messages, and the steps that load tools."""
    staying = {at for at, message in enumerate(messages) if message.role is Role.SYSTEM}
    for at, message in enumerate(messages):
        if message.role is Role.ASSISTANT:
            step = step_at(messages, at)
            if any(_holds(part, _LOADING_KINDS) for part in (message, *step.results)):
                staying.update(range(at, step.stop))
    return staying


def _holds(message: Message, kinds: Sequence[str]) -> bool:
    return any(type(block) is Opaque and block.kind in kinds for block in message.blocks)
