"""Calls and their results.

Some models reuse ids, and some give parallel calls one id or none. So a result answers the nearest earlier reply that
has a call with its id, and within that reply the results take such calls in order.
"""

from collections.abc import Iterable, Iterator, Sequence

from trimtab.context.message import Block, Call, Message, Role


class OpenCalls:
    """Pairs calls with results for a reader that takes messages one at a time."""

    def __init__(self) -> None:
        self._waiting: dict[str | None, list[tuple[int, Call]]] = {}

    def add(self, reply: Message, position: int = 0) -> None:
        own: dict[str | None, list[tuple[int, Call]]] = {}
        for call in reversed(reply.calls):
            own.setdefault(call.id, []).append((position, call))
        self._waiting.update(own)

    def answer(self, result: Message) -> tuple[int, Call] | None:
        """Take the call that a result answers, with the position that was given for its reply."""
        waiting = self._waiting.get(result.call_id)
        return waiting.pop() if waiting else None


def pairs(messages: Sequence[Message]) -> Iterator[tuple[int, int, Call]]:
    """For each answered call: the position of its message, that of its result, and the call."""
    open_calls = OpenCalls()
    for at, message in enumerate(messages):
        if message.role is Role.ASSISTANT:
            open_calls.add(message, at)
        elif message.role is Role.TOOL and (answered := open_calls.answer(message)):
            yield answered[0], at, answered[1]


def without_calls(reply: Message, calls: Iterable[Call]) -> tuple[Block, ...]:
    """A reply's blocks without these very calls, as `pairs` gave them. Another call with the same id stays."""
    blocks = list(reply.blocks)
    for call in calls:
        same = (at for at, block in enumerate(blocks) if block is call)
        del blocks[next(same, blocks.index(call))]
    return tuple(blocks)


def balanced_span(messages: Sequence[Message], start: int, stop: int) -> slice:
    """The smallest span around `start:stop` that parts no call from its result."""
    steps: list[tuple[int, int]] = []
    for head, result, _ in pairs(messages):
        while steps and steps[-1][1] > head:
            head = min(head, steps.pop()[0])
        steps.append((head, result + 1))
    for first, end in steps:
        if first < start < end:
            start = first
        if first < stop < end:
            stop = end
    return slice(start, stop)
