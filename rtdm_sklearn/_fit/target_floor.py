"""A lower bound on the weight of prior topics, chosen on held-out documents.

A prior topic is a *target*, and its *mass* is the number of pseudo-tokens that it is worth. EM
learns the mass by predicting each word with that word left out of the counts. But the word has
already influenced the topics assigned to the rest of its document, so this score is biased in
favour of the corpus's own counts. In short texts, that can drive the mass of a good target to zero.
Whole held-out documents have no such bias.
"""

from __future__ import annotations

import numpy as np

from .._linalg.arrays import Array
from .._protocol.parameters import Parameters
from .._protocol.penalty import Penalty
from .._protocol.prior import MAX_TARGET_WEIGHT, MStepPrior
from .._protocol.solver import Data, Round
from .em import EMRun
from .folds import FIRST_ROUNDS, STEP, Folds
from .plain import PlainFit

# Fixed: how many masses are tried, largest first. The smallest is 3% of an average topic's tokens.
_N_MASSES = 8


def _from_the_data(folds: Folds, data: Data, prior: MStepPrior, penalty: Penalty) -> Parameters:
    """One fold's fit by EM that starts at the moment estimate, and learns the masses itself."""
    plain = PlainFit(folds.solver, data, 0)
    start = Round(plain.parameters.take(penalty.order(plain.parameters.components)))
    run = EMRun(folds.solver, data, start, prior).run(None, FIRST_ROUNDS)
    return run.postprocessed(plain.moments).parameters


def least_target_mass(plain: PlainFit, prior: MStepPrior, penalty: Penalty) -> float:
    """The least mass for each target that predicts nearly as well as the best mass.

    Each fold starts with its topics at the targets, and runs a round of EM at each of ever smaller
    masses. The result is zero unless some mass clearly beats `_from_the_data` on held-out
    documents.
    """
    folds, path = Folds(plain), list[Array]()
    if not folds.training:
        return 0.0
    start = Round(plain.solver.starts(plain.data, plain.parameters, prior)[0].parameters)
    scale = folds.solver.scale(folds.training[0], start.parameters)
    tokens = scale.n_samples * scale.row_size / len(start.parameters.weights)
    masses = MAX_TARGET_WEIGHT * tokens / STEP ** np.arange(_N_MASSES)
    rounds = [start] * len(folds.training)
    for mass in masses:
        held = prior._replace(learned_bounds=(mass, mass))
        runs = [
            EMRun(folds.solver, data, last, held).run(1)
            for data, last in zip(folds.training, rounds, strict=True)
        ]
        rounds = [run.last for run in runs]
        path.append(folds.scores([run.postprocessed(None).parameters for run in runs]))
        if folds.is_clearly_worse(path[-1], path):
            break
    free = folds.scores([_from_the_data(folds, data, prior, penalty) for data in folds.training])
    if not folds.is_clearly_worse(free, path):
        return 0.0
    return min(
        m for m, scores in zip(masses, path, strict=False) if folds.is_near_best(scores, path, free)
    )
