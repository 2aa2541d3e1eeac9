"""The package's heuristics, each with the change that switches it off."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from .variants import Variant

_NEVER = 1e12  # a threshold that no data reach
_EM, _POLISH, _DAMPING = "_models.lda.em", "_models.lda.polish", "_models.lda.damping"
_MIXTURE, _STARTS = "_models.gaussian.solver", "_models.gaussian.starts"
_SPREADING, _GRAPH = "regularizers._spreading", "regularizers._label_graph"

_OFF: dict[str, tuple[str, dict[str, Any]]] = {
    "Adam: one rate": ("_fit.adam", {"_INITIAL_RATE": 0.3, "_LARGEST_RATE": 0.3}),
    "Adam: published betas": ("_fit.adam", {"_MOMENTUM": 0.9, "_SQUARE_DECAY": 0.999}),
    "Adam: stall": ("_fit.adam", {"_SMALLEST_RATE": 0}),
    "split-merge": ("_fit.em", {"_MAX_SPLIT_MERGE_TRIALS": 0}),
    "split-merge cap": ("_fit.em", {"_MAX_SPLIT_MERGE_TRIALS": 400}),
    "split-merge rounds 20": ("_fit.em", {"_SPLIT_MERGE_ROUNDS": 20, "_SPLIT_MERGE_MIN_GAIN": 0.5}),
    "split-merge failures": ("_generic.solver", {"_MAX_FAILURES": 1000}),
    "split-merge candidates": ("_generic.solver", {"_N_REMOVAL_CANDIDATES": 1}),
    "split-merge observations": ("_generic.solver", {"_MIN_OBSERVATIONS_PER_PARAMETER": 0}),
    "loop: one interval": (
        "_fit.loop",
        {"_FIRST_INTERVAL": 20, "_MAX_INTERVAL": 20, "_STALE_DRIFT": 0},
    ),
    "loop: backtrack": ("_fit.loop", {"_BACKTRACK_FRACTIONS": ()}),
    "targets: tied run": ("_fit.targets", {"_MIN_REASSIGNED_FRACTION": 2}),
    "targets: tied thresholds": (
        "_fit.targets",
        {"_MIN_REASSIGNED_FRACTION": -1, "_MIN_ERROR_RATIO": 1, "_MIN_TARGET_ROWS": 1},
    ),
    "targets: margin": ("_fit.targets", {"_RESTART_MARGIN": 0}),
    "targets: only at targets": ("_fit.targets", {"_RESTART_MARGIN": -_NEVER}),
    "targets: only from data": ("_fit.targets", {"_RESTART_MARGIN": _NEVER}),
    "targets: floor": ("_fit.targets", {"least_target_mass": lambda *_: 0.0}),
    "targets: inflation": ("_fit.targets", {"_LAM_INFLATION": 1}),
    "tensor: one start": ("_linalg.tensor", {"_MAX_MULTISTART_RANK": 0}),
    "tensor: direct": ("_linalg.tensor", {"_DIRECT_RANK": 0}),
    "eigen: 3 passes": ("_linalg.eigensolver", {"N_PASSES": 3}),
    "gauss: floor share": ("_models.gaussian.columns", {"_FLOOR_SHARE": 1}),
    "gauss: min row weight": ("_models.gaussian.expectation", {"_MIN_ROW_WEIGHT": 0}),
    "gauss: always slope": (
        "_models.gaussian.moments",
        {"_significant_slope": lambda slope, *_: slope},
    ),
    "gauss: pseudo points": ("_models.gaussian.pseudo", {"_PSEUDO_POINTS": 0}),
    "gauss: entropy": ("_models.gaussian.screening", {"_ENTROPY_SHARE": 1}),
    "gauss: one signal": (_MIXTURE, {"_CLEAR_SIGNAL": 2.0}),
    "gauss: rough tolerance": (_MIXTURE, {"_ROUGH_TOLERANCE": 0, "_GAIN_AHEAD": 5}),
    "gauss: wide": (_STARTS, {"_MANY_FEATURES": _NEVER}),
    "gauss: ample": (_STARTS, {"_AMPLE_ROWS": _NEVER}),
    "gauss: few rows": (_STARTS, {"FEW_ROWS": 0}),
    "hist: pooled": ("_models.latent_class.histograms", {"_POOLED_WEIGHT": 1}),
    "classes: bounds": ("_models.lda.classes", {"_LOWER_BOUNDS": np.zeros(2)}),
    "damping": (_DAMPING, {"_MANY_TOPICS": 0}),
    "damping: one round": ("_models.lda.solver", {"_DAMPING_ROUNDS": 1}),
    "em: corpus share": (_EM, {"_CORPUS_SHARE": 1e-3}),
    "em: min word 0.05": (_EM, {"_MIN_WORD_COUNT": 0.05}),
    "em: bias": (_EM, {"_SCORE_BIAS": 0}),
    "em: fade": (_EM, {"_BIAS_FADE_TOKENS": _NEVER}),
    "em: short": (_EM, {"_SHORT_DOCUMENT_COUNT": 0}),
    "em: shift 1": (_EM, {"_SHIFT_COUNT": 1.0}),
    "em: pooling": (_EM, {"_POOLING_ROWS": (0, 0)}),
    "em: first share": (_EM, {"_FIRST_SHARE": 0.5}),
    "em: momentum": (_EM, {"_MOMENTUM": 0}),
    "em: min kept": (_EM, {"_MIN_KEPT_FRACTION": 0}),
    "em: weight tolerance": (_EM, {"_WEIGHT_TOLERANCE": 1}),
    "em: ample": (_EM, {"_AMPLE_TOKENS": 1e-3}),
    "em: average": (_EM, {"_MANY_TOKENS": 1e-9}),
    "em: line search": (_POLISH, {"_line_search": lambda data, start, end: end.parameters}),
    "em: Good-Turing": (_POLISH, {"_SHRINKAGE_TOKENS": _NEVER}),
    "em: shrinkage 1": (_POLISH, {"_SHRINKAGE_TOKENS": 1}),
    "em: rare 1": (_POLISH, {"_RARE_BELOW": 1}),
    "em: discount": (_POLISH, {"_TARGET_DISCOUNT": 0}),
    "screen: row tokens": ("_models.lda.screening", {"_MAX_ROW_TOKENS": _NEVER}),
    "screen: burst share": ("_models.lda.screening", {"_BURST_SHARE": 0}),
    "screen: bursts": ("_models.lda.screening", {"_BURST_BASE": _NEVER}),
    "size: modularity": ("_models.lda.size", {"_MIN_MODULARITY_SHARE": 0}),
    "size: one ratio": ("_models.lda.size", {"_GAP_RATIO": 1.5, "_NOISE_MULTIPLE": 1.5}),
    "alpha0: misfit": ("_models.lda.solver", {"_SCORE_TOLERANCE": -_NEVER}),
    "alpha0: always misfit": ("_models.lda.solver", {"_LARGE_ALPHA0": 0}),
    "guided: smoothing": ("_models.lda.guided", {"_INITIAL_SMOOTHING": 0.1}),
    "guided: share": ("_models.lda.guided", {"_MIN_VECTOR_SHARE": 0}),
    "vectors: words 1": ("_vectors.groups", {"_WORD_COSINE_WEIGHT": 1}),
    "vectors: no svd": ("_vectors.groups", {"_DIMENSIONS": 1000}),
    "vectors: one start": ("_vectors.groups", {"_STARTS": 1}),
    "vectors: rounds": ("_vectors.groups", {"_ROUNDS": (3, 3)}),
    "vectors: anchor": ("_vectors.groups", {"_ANCHOR_WEIGHT": 1}),
    "text: min_df 2": ("_text.vectorizer", {"_AUTO_MIN_DF_RANGE": (2, 2)}),
    "graph: discriminant": (_GRAPH, {"_DISCRIMINANT": (0, 1)}),
    "graph: hard": (_GRAPH, {"_SHARPNESS": 1e4}),
    "graph: always scale": (_GRAPH, {"_STANDARDIZE_RANGE": (3, 2)}),
    "graph: 7": (_GRAPH, {"_NEIGHBOURS": 7}),
    "bayes: initial 1": ("regularizers._naive_bayes", {"_INITIAL_WEIGHT": 1}),
    "seeds: ratio": ("regularizers._seed_review", {"_RATIO_RANGE": (-2, -1)}),
    "seeds: misfit": ("regularizers._seed_review", {"_MISFIT_RANGE": (-2, -1)}),
    "seeds: label weight": (_SPREADING, {"_SEED_LABEL_WEIGHT": 0}),
    "seeds: count": (_SPREADING, {"_SEED_COUNT": 0}),
    "seeds: sqrt": (_SPREADING, {"_COUNT_POWER": 0.5, "_LENGTH_POWER": 0}),
    "seeds: undamping cap": (_SPREADING, {"_MAX_UNDAMPING": _NEVER}),
    "seeds: smoothing": (_SPREADING, {"_SMOOTHING_FACTOR": 1}),
    "seeds: takeover": (_SPREADING, {"_TAKEOVER_RANGE": (2, 3)}),
    "sparsity: rows": ("regularizers._sparsity", {"_ROWS_PER_NOISE_ROW": 0}),
}


def switches() -> Iterator[Variant]:
    for title, (module, values) in _OFF.items():
        yield Variant(f"without {title}", {f"{module}:{name}": v for name, v in values.items()})
