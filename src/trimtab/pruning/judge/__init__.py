"""The local judge, which says how likely the model is to use each line of a text again.

`lines` splits a text and finds its *facts*: the names and the longer lines that a model could copy from it. `evidence`
gathers what the recent history says about each fact, `features` turns both into numbers, `trees` turns those into
probabilities, and `scores` adds them up to the worth of each line.
"""

from trimtab.pruning.judge.parameters import local_judge

__all__ = ["local_judge"]
