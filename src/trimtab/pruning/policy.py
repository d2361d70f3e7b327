"""The constants of pruning that are not settings.

Two units recur. A *token* is one uncached input token, so a cost in tokens is money. A *need* is one occasion on which
the model wants something that pruning has hidden. `python -m scripts.held_out` compares values of these constants.
"""

from msgspec import Struct


class Policy(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    # The number of requests still to come is a guess. A session that has lasted long is likely to last longer.
    horizon_base: float = 5
    horizon_per_step: float = 1.3
    horizon_most: float = 42
    repayment_horizons: float = 3  # The cap is at least this many times the requests that repay rewriting a token.
    # After one long pause trimtab expects another, which makes a rewrite free, so the horizon shrinks to this share.
    pausing_share: float = 0.4
    mean_climb_share: float = 0.55  # Between two deep cuts at the limit, the mean prompt is this share of the limit.
    # A line is weighed against this many requests. Its chance of being used grows with the session's length just as
    # its cost does, so the guess above would only add noise here.
    line_horizon: float = 45
    # Where a rewrite is soon repaid, the next one comes sooner. So that number is at most this many repayments.
    line_repayments: float = 0.9
    # A fold chooses anew among the lines that trims hid. Where folds are rare, keeping a line costs this share.
    lasting_trim_price_share: float = 0.55
    # Where writing the cache costs no more than uncached input, rewrites are frequent. A doubtful line can then wait
    # for a later batch, and is weighed against only this many requests, or this share of those that repay a rewrite.
    short_line_horizon: float = 10
    short_line_repayments: float = 0.6

    # A need costs as much as writing and reading so many tokens. Fetching costs less, and the rest is for quality.
    need_written_tokens: float = 12_500
    need_cached_tokens: float = 175_000

    # A saving is a guess, the lost cache is certain, and a later batch cuts more. So the lost cache counts this often.
    cost_margin: float = 2
    # Where a rewrite is repaid within so many requests, as on GPT, less of its saving is in doubt.
    quick_repayment_requests: float = 10
    quick_cost_margin: float = 1.5
    min_gain_tokens: float = 3000
    # The session may end right after a batch, so the cache that one loses costs at most this share of the bill so far.
    stake_share: float = 0.06
    fold_stake_share: float = 0.065
    steps_between_rewrites: int = 5  # This does not hold when the cache is cold or the window is full.

    # Before any line is scored, a cut is expected to free this share of a result.
    guessed_share: float = 0.75
    guessed_risk_share: float = 0.15  # The cut is expected to lose this share of its saving to needs.
    # A result that was trimmed long ago is expected to give up to this share, at a higher risk than a first trim.
    retrim_share: float = 0.6
    retrim_risk_share: float = 0.5

    editing_steps: int = 10  # A file counts as being worked on for this many steps after an edit.
    restored_steps: int = 20  # What the model has asked to see again stays whole for this many steps.
    lasting_share: float = 0.15  # A batch above the soft limit is made only if it frees this share of the prompt.

    # The next fold pays for much the same rewrite again, so the cache that a fold loses counts this often.
    fold_cost_margin: float = 1.5
    fold_risk_tokens: float = 30_000  # A fold must save this much besides, for what no excerpt replaces.
    min_fold_tokens: float = 10_000
    compaction_needs: float = 3  # The agent's own compaction is expected to cost this many needs more than a fold.
    # A fold's excerpts take no more than so many tokens and this share of the limit, and likewise its answers.
    excerpts_tokens: float = 50_000
    excerpts_share: float = 0.2
    answers_tokens: float = 6_000
    answers_share: float = 0.06
    most_excerpts_share: float = 0.45  # Excerpts also take no more than this share of the originals.
    guessed_excerpts_share: float = 0.05  # This share is assumed until the lines are scored.
    excerpt_worth: float = 3e-5  # A token of an excerpt must spare this many needs.
    # Where the chances are not calibrated to the session, the best also fill this share of the originals, up to so many
    # tokens. The more history, the more is needed.
    usual_excerpts_share: float = 0.22
    usual_excerpts_tokens: float = 40_000
