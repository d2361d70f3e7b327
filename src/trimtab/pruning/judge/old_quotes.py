"""How often a session's edits quote lines from earlier turns, which are the lines that a fold hides.

Some models read a file again before they edit it, and others edit from what they saw long ago. That differs tenfold
between sessions. No feature of a line tells it, but the session's own past does.
"""

import math
from collections.abc import Callable, Sequence

from trimtab.context.calls import is_restore, replaced_lines
from trimtab.context.message import Message, Role
from trimtab.context.turns import is_answer
from trimtab.pruning.index import Arrival
from trimtab.pruning.judge import lines

MIN_AGE_STEPS = 5
USUAL_RATE = 0.03  # After the first turn, this share of a usual session's replies has such a quote.
PRIOR_QUOTES = 0.7  # A session starts as if it had shown this many, at the usual rate.
USUAL_NEEDS = 1.5  # At that rate, all the lines behind a fold are together worth this many needs.


def relative_rate(recent: Sequence[Arrival], facts_of: Callable[[Message], list[str]]) -> float:
    """The session's rate over the usual one. A model cannot quote what is hidden, so each restore counts too."""
    quoted = {arrival.number: _quoted_lines(arrival.message) for arrival in recent if arrival.message.calls}
    wanted = set[str]().union(*quoted.values())
    last_steps, answer_step, count, replies = dict[str, int](), None, 0, 0
    for message, number, step, _ in recent:
        if answer_step is not None and message.role is Role.ASSISTANT:
            oldest = min((last_steps.get(line, step) for line in quoted.get(number, ())), default=step)
            count += oldest <= min(answer_step, step - MIN_AGE_STEPS) or any(map(is_restore, message.calls))
            replies += 1
        if is_answer(message):
            answer_step = step
        if wanted:
            last_steps.update(dict.fromkeys(wanted.intersection(facts_of(message)), step))
    return (count + PRIOR_QUOTES) / (USUAL_RATE * replies + PRIOR_QUOTES)


def calibration(rate: float, judged_needs: float) -> float:
    """The factor for each line's chance of being quoted. `judged_needs` is the sum of those chances.

    The trees rank lines better than they add them up, so that sum is only half believed.
    """
    return rate * math.sqrt(USUAL_NEEDS / (judged_needs or USUAL_NEEDS))


def _quoted_lines(reply: Message) -> set[str]:
    return {lines.content(line) for call in reply.calls for line in replaced_lines(call).quoted}
