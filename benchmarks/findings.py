"""Whether intervals cover the truth, what they cost, and whether edits do as they say."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from sklearn.decomposition import LatentDirichletAllocation
from sklearn.metrics.pairwise import cosine_similarity

from rtdm_sklearn import RegularizedTensorGMM, RegularizedTensorLDA, edit, inspection

from .datasets import load_corpus
from .planted import draw_means, draw_topics, matching
from .protocol import held_out_nats, split
from .report import Report, Row, main, timed

_TRIALS, _RESAMPLES, _ROWS = 40, 40, 1500
# The shares of the components in two groups of equal size.
_SHARES = np.array([[0.45, 0.3, 0.25], [0.25, 0.45, 0.3]])


def planted(seed: int, length: int | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rows, their groups and the true components: documents, or points if ``length`` is None."""
    random, groups = np.random.default_rng([seed, 5]), np.arange(_ROWS) % 2
    if length is None:
        truth = draw_means(seed, 3, 6, scale=1.5)
        labels = np.argmax(random.multinomial(1, _SHARES[groups]), axis=1)
        return truth[labels] + random.normal(size=(_ROWS, 6)), groups, truth
    truth, shares = draw_topics(seed, 3, 80), random.gamma(_SHARES[groups])
    return random.multinomial(length, shares / shares.sum(axis=1)[:, None] @ truth), groups, truth


def trial(
    seed: int, length: int | None, refine_iter: int | str, n_resamples: int = _RESAMPLES
) -> Row:
    X, groups, truth = planted(seed, length)
    kind = RegularizedTensorGMM if length is None else RegularizedTensorLDA
    model = kind(3, refine_iter=refine_iter).fit(X)
    found, order = (
        inspection.bootstrap(model, X, n_resamples=n_resamples, random_state=seed),
        matching(truth, model.components_),
    )
    covariates = {"group": groups, "noise": np.random.default_rng([seed, 6]).normal(size=_ROWS)}
    table = inspection.prevalence_effects(model, X, covariates, resamples=found)
    estimate, low, high = (table[key].reshape(3, 2)[order] for key in ("estimate", "low", "high"))
    effect, weights = _SHARES[1] - _SHARES[0], _SHARES.mean(axis=0)
    covered = (found.components_low[order] <= truth) & (truth <= found.components_high[order])
    if length is not None:  # the ten top words of each topic
        covered = np.take_along_axis(covered, np.argsort(-truth)[:, :10], axis=1)
    return {
        "components": covered.mean(),
        "weights": np.mean(
            (found.weights_low[order] <= weights) & (weights <= found.weights_high[order])
        ),
        "effects": np.mean((low[:, 0] <= effect) & (effect <= high[:, 0])),
        "false effects": np.mean((low[:, 1] > 0) | (high[:, 1] < 0)),
        "bias": estimate[0, 0] - effect[0],
    }


def run_coverage(report: Report) -> None:
    rows = []
    for length, refine_iter in ((12, 0), (100, 0), (None, 0), (None, "auto"), (12, "auto")):
        found = report.each(trial, [(seed, length, refine_iter) for seed in range(_TRIALS)])
        row = {"data": f"{length} tokens" if length else "mixture", "refine_iter": refine_iter}
        rows.append(row | {key: f"{np.mean([f[key] for f in found]):.3f}" for key in found[0]})
    report.table("coverage", rows)


def run_time(report: Report) -> None:
    X = load_corpus(report.data, "bbc_news").counts
    model = RegularizedTensorLDA(20, refine_iter=0).fit(X)
    ours = timed(lambda: inspection.bootstrap(model, X, random_state=0))[1]
    peer = timed(lambda: LatentDirichletAllocation(20, random_state=0).fit(X))[1]
    report.table(
        "bootstrap_time",
        [{"100 resamples, s": f"{ours:.1f}", "two fits of scikit-learn, s": f"{2 * peer:.1f}"}],
    )


def edits(data: Path) -> list[Row]:
    corpus = load_corpus(data, "bbc_news")
    train, test = split(corpus.counts)
    model = RegularizedTensorLDA(10, feature_names=corpus.words).fit(train)
    old, word = model.components_, int(model.components_[2].argmax())
    requests = {
        "merge": ([[3, 7]], [3, 7]),
        "split": (0, [0]),
        "drop": (4, [4]),
        "ban": ({2: [word]}, [2]),
        "add": ({"air travel": ["airline", "airlines", "flights", "passengers"]}, []),
    }
    rows = []
    for kind, (request, touched) in requests.items():
        new = edit(model, train, **{kind: request}).components_
        nearest = cosine_similarity(old, new).max(axis=1)
        outcome = {
            "split": f"the halves have cosine {cosine_similarity(new[[0]], new[[-1]])[0, 0]:.2f}",
            "drop": f"the nearest topic has cosine {nearest[4]:.2f}",
            "ban": f"the word's rank goes from 1 to {np.sum(new[2] >= new[2, word])}",
            "add": ", ".join(corpus.words[np.argsort(-new[-1])[:6]]),
        }.get(kind, "")
        row = {"edit": kind, "least cosine of the rest": f"{np.delete(nearest, touched).min():.3f}"}
        change = held_out_nats(new, test) - held_out_nats(old, test)
        rows.append(row | {"held-out nats": f"{change:+.3f}", "outcome": outcome})
    return rows


if __name__ == "__main__":
    parts = {"time": run_time, "edits": lambda report: report.table("edits", edits(report.data))}
    main(__doc__, parts | {"coverage": run_coverage})
