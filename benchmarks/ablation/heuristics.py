"""The package's heuristics, each with the change that switches it off."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from .variants import Variant

_NEVER = 1e12  # a threshold that no data reach
_EM, _POLISH = "_models.lda.em:", "_models.lda.polish:"
_MIXTURE, _SEEDS = "_models.gaussian.", "regularizers._spreading:"

_OFF: dict[str, dict[str, Any]] = {
    "damping of boilerplate": {"_models.lda.solver:_DAMPING_ROUNDS": 0},
    "the cap on bursts": {"_models.lda.screening:_BURST_BASE": _NEVER},
    "the cap's growth with the corpus": {"_models.lda.screening:_BURST_SHARE": 0},
    "the limit on a row's leverage": {"_models.lda.screening:_LEVERAGE": (_NEVER, 0, 1)},
    "the limit on a row's tokens": {"_models.lda.screening:_MAX_ROW_TOKENS": _NEVER},
    "several starts of the decomposition": {"_linalg.tensor:_MAX_MULTISTART_RANK": 0},
    "alpha0 by the tensor's misfit": {"_models.lda.solver:_LARGE_ALPHA0": _NEVER},
    "the correction of the score's bias": {_EM + "_SCORE_BIAS": 0},
    "the fading of that correction": {_EM + "_BIAS_FADE_TOKENS": _NEVER},
    "more smoothing for short texts": {_EM + "_SHORT_DOCUMENT_COUNT": 1e-3},
    "momentum in EM": {_EM + "_MOMENTUM": 0},
    "the test of the topics' weights": {_EM + "_WEIGHT_TOLERANCE": 1},
    "the pooling of targets' masses": {_EM + "_POOLING_ROWS": (0, 0)},
    "the average with the moments": {_POLISH + "moment_estimate_weight": lambda *_: 0.0},
    "the line search": {_POLISH + "_line_search": lambda data, start, end: end.parameters},
    "Good-Turing": {_POLISH + "_SHRINKAGE_TOKENS": _NEVER},
    "less Good-Turing under a target": {_POLISH + "_TARGET_DISCOUNT": 0},
    "the least size of a theme": {"_models.lda.size:_MIN_MODULARITY_SHARE": 0},
    "the floor on a target's mass": {"_fit.targets:least_target_mass": lambda *_: 0.0},
    "the run tied to known means": {"_fit.targets:_MIN_TARGET_ROWS": _NEVER},
    "backtracking in the loop": {"_fit.loop:_BACKTRACK_FRACTIONS": ()},
    "split-and-merge EM": {"_generic.solver:_MIN_OBSERVATIONS_PER_PARAMETER": _NEVER},
    "its limit to ample data": {"_generic.solver:_MIN_OBSERVATIONS_PER_PARAMETER": 0},
    "the cap on variance floors": {_MIXTURE + "columns:_FLOOR_SHARE": _NEVER},
    "the least weight of a far row": {_MIXTURE + "expectation:_MIN_ROW_WEIGHT": 0},
    "the test of unequal variances": {_MIXTURE + "moments:_significant_slope": lambda s, *_: s},
    "the check of weak moments by EM": {_MIXTURE + "solver:_DECISIVE_GAIN": _NEVER},
    "the cheaper start on wide rows": {_MIXTURE + "starts:_MANY_FEATURES": _NEVER},
    "the single start on many rows": {_MIXTURE + "starts:_AMPLE_ROWS": _NEVER},
    "the distrust of few rows' moments": {_MIXTURE + "starts:FEW_ROWS": 0},
    "scaled columns for labels": {"regularizers._label_graph:_STANDARDIZE_RANGE": (-1, -2)},
    "weak seeds on clear topics": {"regularizers._seed_review:_RATIO_RANGE": (-2, -1)},
    "the seeds' own labels": {_SEEDS + "_SEED_LABEL_WEIGHT": 0},
    "the seeds' pseudo-counts": {_SEEDS + "_SEED_COUNT": 0},
    "the cap on undamping": {_SEEDS + "_MAX_UNDAMPING": _NEVER},
    "less smoothing of rare themes": {_SEEDS + "_SMOOTHING_FACTOR": 1},
    "a list's takeover of a topic": {_SEEDS + "_TAKEOVER_RANGE": (2, 3)},
    "more pseudo-data under noise": {"regularizers._sparsity:_ROWS_PER_NOISE_ROW": 0},
    "min_df=1 for short texts": {"_text.vectorizer:_MIN_TOKENS_KEPT": (0, 0)},
}


def switches() -> Iterator[Variant]:
    return (Variant(f"without {title}", changes) for title, changes in _OFF.items())
