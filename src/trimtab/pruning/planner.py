"""Puts the rules' cuts together into the batch that a given price of a token would make."""

from collections.abc import Iterator, Sequence

from trimtab.context.message import Message, Role
from trimtab.pruning.costs import Effect
from trimtab.pruning.guards import GuardOverride, guard
from trimtab.pruning.rules import images, reasoning, reminders, writes
from trimtab.pruning.rules.cut import Cut, SurfaceStep, freed_tokens, steps_from
from trimtab.pruning.rules.receipts import Receipts
from trimtab.pruning.rules.trims import MIN_FREED_TOKENS, Finding, Trims, is_small
from trimtab.pruning.snapshot import Snapshot


class CutPlanner:
    """A price is what keeping one token costs, as a share of the cost of one need. The higher it is, the more goes."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.trims, self.receipts = Trims(snapshot), Receipts(snapshot)
        self._unguarded: dict[tuple[int, GuardOverride], list[tuple[int, Message]]] = {}

    def cuts(
        self, start: int, price: float, override: GuardOverride = GuardOverride.NONE, bare: bool = False
    ) -> list[Cut]:
        """All cuts from a position on, in order. A `bare` trim may lose its head and its tail."""
        return self.with_reasoning(self.cuts_of_text(start, price, override, bare), start)

    def with_reasoning(self, cuts: Sequence[Cut], start: int) -> list[Cut]:
        return sorted([*cuts, *reasoning.cuts(self.snapshot, start, cuts)], key=lambda cut: cut.start)

    def cuts_of_text(
        self, start: int, price: float, override: GuardOverride = GuardOverride.NONE, bare: bool = False
    ) -> list[Cut]:
        """The cuts of every rule but that of reasoning, which depends on which of these are made."""
        snapshot, findings, cuts = self.snapshot, dict[str, Finding](), dict[int, Cut]()
        for at, result in self._unguarded_results(start, override):
            findings[result.origin] = finding = self.trims.find(at, result, price, override, bare)
            if finding.cut:
                cuts[at] = finding.cut
        for cut in [*images.cuts(snapshot, start, override, cuts), *reminders.cuts(snapshot, start)]:
            cuts[cut.start] = cut
        steps, may_remove_steps = list(steps_from(snapshot.messages, start)), self._may_remove_steps(start)
        spent = list(writes.cuts(snapshot, steps if may_remove_steps else (), price, cuts))
        spent_starts = {cut.start for cut in spent}
        others = [step for step in steps if step.start not in spent_starts]
        for receipt in [*spent, *self.receipts.cuts(others, findings, price, may_remove_steps)]:
            replaced = [cuts[at] for at in receipt.positions if at in cuts]
            if receipt.freed_tokens > freed_tokens(replaced) - MIN_FREED_TOKENS:
                for cut in replaced:
                    del cuts[cut.start]
                cuts[receipt.start] = receipt
        return [cuts[at] for at in sorted(cuts)]

    def candidates(self, start: int = 0, override: GuardOverride = GuardOverride.NONE) -> Iterator[tuple[int, Message]]:
        """The results from a position on that a trim may cut, with their positions."""
        unguarded = self._unguarded_results(start, override)
        return ((at, result) for at, result in unguarded if not is_small(result, self.snapshot, override))

    def guesses(self, start: int, price: float) -> dict[int, Effect]:
        """What the cuts of text would probably do, by position. No line is scored for this."""
        snapshot, policy, sizes = self.snapshot, self.snapshot.policy, self.snapshot.sizes
        tokens = {at: self._guessed_share(result) * sizes.tokens(result) for at, result in self.candidates(start)}
        for step in self._spent_steps(start):
            tokens[step.start] = policy.guessed_share * (sizes.tokens(step.reply) - sizes.reasoning_tokens(step.reply))
        guesses = {at: Effect(freed, policy.guessed_risk_share * freed * price) for at, freed in tokens.items()}
        for cut in [*images.cuts(snapshot, start, GuardOverride.NONE, {}), *reminders.cuts(snapshot, start)]:
            guesses[cut.start] = Effect(cut.freed_tokens + guesses.get(cut.start, Effect()).freed_tokens)
        return guesses

    def tokens_besides_results(self, override: GuardOverride = GuardOverride.NONE) -> int:
        """About the most that the rules other than trims and receipts could free."""
        snapshot, sizes = self.snapshot, self.snapshot.sizes
        cuts = [*reasoning.cuts(snapshot, 0, ()), *reminders.cuts(snapshot, 0)]
        replies = (step.reply for step in self._spent_steps(0))
        pictures = (snapshot.messages[at].image_tokens for at in images.replaced(snapshot, 0, override))
        return freed_tokens(cuts) + sum(pictures) + round(snapshot.policy.guessed_share * sizes.total(replies))

    def _spent_steps(self, start: int) -> Iterator[SurfaceStep]:
        steps = steps_from(self.snapshot.messages, start) if self.snapshot.settings.compact_writes else ()
        return (step for step in steps if writes.is_spent(step, self.snapshot))

    def _guessed_share(self, result: Message) -> float:
        """Lines lose worth with age, so a trim can be cut further the more of its life has passed since it was made."""
        snapshot = self.snapshot
        if snapshot.log.whole(result) is result:
            return snapshot.policy.guessed_share
        steps_since = snapshot.step - snapshot.index.cut_steps.get(result.origin, snapshot.step)
        return snapshot.policy.retrim_share * steps_since / max(snapshot.age(result), 1)

    def _unguarded_results(self, start: int, override: GuardOverride) -> list[tuple[int, Message]]:
        if (start, override) not in self._unguarded:
            numbered = enumerate(self.snapshot.messages[start:], start)
            results = ((at, message) for at, message in numbered if message.role is Role.TOOL)
            unguarded = [(at, result) for at, result in results if not guard(result, self.snapshot, override)]
            self._unguarded[start, override] = unguarded
        return self._unguarded[start, override]

    def _may_remove_steps(self, start: int) -> bool:
        """A receipt is a user message, at which some providers stop rendering earlier reasoning.

        That would change the prompt, and so lose the cache, ahead of the place where the batch starts.
        """
        return self.snapshot.index.cache.lost_from(start, self.snapshot.input.model) >= start
