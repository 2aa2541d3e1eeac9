"""Which of some topic models the training rows prefer."""

from __future__ import annotations

from functools import partial

import numpy as np

from ..._core.arrays import Array, ratio, row_sums
from ..._core.basis import keyed_noise
from ..._core.parameters import Parameters
from ..._core.rows import Block, Rows
from .data import Corpus
from .inference import score_each, scores_and_tokens

# Fixed: the shares of the rows in a glance, the fewest that it trusts, and the standard errors by
# which it must clear a mark. Scoring all rows would then give the same verdict.
_GLANCED_SHARES = (0.1, 0.35)
_FEWEST_ROWS = 100
_STANDARD_ERRORS = 4.0


def _phases(data: Corpus) -> Array:
    """An order for the tokens that does not depend on that of the columns."""
    return 8 * keyed_noise(data.screening.column_keys + 1e-300, 3).T


def scores(data: Corpus, candidates: list[Parameters], blocks: Rows | None = None) -> Array:
    """The log-likelihood per token under each candidate, in one pass."""
    score = partial(scores_and_tokens, candidates, phases=_phases(data))
    return ratio(*(blocks or data.blocks).sum(score))


def _glance(
    pair: list[Parameters], phases: Array, mark: float, share: float, block: Block
) -> Array:
    counts, weights = block
    rows = np.flatnonzero(weights * (np.random.default_rng(0).random(len(weights)) < share))
    before, after = score_each(pair, counts[rows], phases)
    tokens = weights * row_sums(counts)
    leads = weights[rows] * (after - before) - mark * tokens[rows]
    return np.array([leads.sum(), leads @ leads, tokens.sum(), tokens @ tokens])


def surely_gains(data: Corpus, before: Parameters, after: Parameters, mark: float) -> bool:
    """Whether a sample of the rows leaves no doubt that a token gains more than ``mark`` nats."""
    glance = partial(_glance, [before, after], _phases(data), mark)
    for share in _GLANCED_SHARES:
        lead, squared_leads, tokens, squares = data.blocks.sum(partial(glance, share))
        n_rows = share * tokens**2 / squares  # few, if some rows outweigh the rest
        if n_rows > _FEWEST_ROWS and lead > _STANDARD_ERRORS * np.sqrt((1 - share) * squared_leads):
            return True
    return False
