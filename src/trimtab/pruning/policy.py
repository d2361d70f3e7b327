"""The constants of pruning that are not settings.

Two units recur. A *token* is one uncached input token, so a cost in tokens is money. A *need* is one occasion on which
the model wants something that pruning has hidden. `python -m scripts.held_out` compares values of these constants.
"""

from msgspec import Struct


class Policy(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    # The number of requests still to come is a guess. A session that has lasted long is likely to last longer.
    horizon_base: float = 15
    horizon_per_step: float = 0.7
    horizon_most: float = 80
    # After one long pause trimtab expects another, which makes a rewrite free, so the horizon shrinks to this share.
    pausing_share: float = 0.6
    # A line is weighed against this many requests. Its chance of being used grows with the session's length just as
    # its cost does, so the guess above would only add noise here.
    line_horizon: float = 45

    # A need costs as much as writing and reading so many tokens. Fetching costs less, and the rest is for quality.
    need_written_tokens: float = 8_000
    need_cached_tokens: float = 170_000
    # A token of recent reasoning that a rewrite drops costs this many, since the model thinks some of it again.
    reasoning_price: float = 2

    # A saving is a guess and the lost cache is certain, so the lost cache counts this many times.
    cost_margin: float = 1.3
    # The next rewrite pays again for what is too recent to be cut by this one, so waiting saves that cost once.
    # Recent reasoning and the newest results therefore count so many times.
    recent_reasoning_margin: float = 4
    recent_result_margin: float = 1.3
    # Some providers are expected to lose part of the cache at a new turn. That part still counts for this share.
    doubtful_cache_share: float = 1
    min_gain_tokens: float = 1000
    steps_between_rewrites: int = 5  # This does not hold when the cache is cold or the window is full.

    # Before any line is scored, a cut is expected to free this share of a result, or of a call's arguments.
    guessed_share: float = 0.75
    guessed_risk_share: float = 0.15  # The cut is expected to lose this share of its saving to needs.

    editing_steps: int = 15  # A file counts as being worked on for this many steps after an edit.
    restored_steps: int = 20  # What the model has asked to see again stays whole for this many steps.
    spent_write_steps: int = 4  # A write is at least this old before it becomes a receipt.
    left_alone_steps: int = 25  # The newest write of a file is spent once the file has not changed for this long.
    write_need_weight: float = 1  # A need of the model's own written text counts this many times.

    # A batch that is made for room, and not for money, starts at this share of the price, with the safest lines.
    caution: float = 0.2
    lasting_share: float = 0.15  # A batch above the soft limit is made only if it frees this share of the prompt.
    gentle_room_steps: int = 15  # A batch at the window makes room for this many ordinary steps if that is cheap,
    firm_room_steps: int = 5  # and otherwise for this many.
