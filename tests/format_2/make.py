"""How the files here were made. Once format 2 is released, never run it again."""

from pathlib import Path

import numpy as np

from benchmarks.planted import (
    draw_answers,
    draw_counts,
    draw_means,
    draw_points,
    draw_profiles,
    draw_topics,
)
from rtdm_sklearn import RegularizedTensorGMM as GMM
from rtdm_sklearn import RegularizedTensorLatentClass as Classes
from rtdm_sklearn import RegularizedTensorLDA as LDA
from rtdm_sklearn import edit, save
from rtdm_sklearn.regularizers import ClusterSizes, Labels, ParameterPenalty, Sum, Transfer
from tests.format_1.make import examples


def more_examples(earlier):
    points, clusters = draw_points(0, draw_means(0, 2, 3), 310)
    counts = draw_counts(0, draw_topics(0, 2, 8, 0.3), 310, 10)
    sizes = (2, 3, 4, 3, 3)
    codes, classes = draw_answers(0, draw_profiles(0, 2, sizes), sizes, 310, 0.1)
    table = np.where(np.isnan(codes), "", np.array(list("abcd"))[np.nan_to_num(codes).astype(int)])
    few = np.arange(310) % 10 == 0
    sized = Sum(
        [("sizes", ClusterSizes([1, 1])), ("small", ParameterPenalty("covariances", np.sum))]
    )
    stream = Classes(2, regularizer=Transfer(Classes(2).fit(codes)), refine_iter=5)
    return {
        "transfer": (
            GMM(2, regularizer=Transfer(earlier), random_state=0).fit(earlier.sample(300)[0]),
            points,
        ),
        "diag": (GMM(2, covariance_type="diag", regularizer=sized).fit(points), points),
        "tied": (
            GMM(2, covariance_type="tied").partial_fit(points[:300]).partial_fit(points[300:]),
            points,
        ),
        "full": (GMM(2, covariance_type="full", regularizer=Transfer(earlier)).fit(points), points),
        "labels": (
            GMM(2, regularizer=Labels(), refine_iter=5).fit(points, np.where(few, clusters, -1)),
            points,
        ),
        "edited": (edit(LDA(2, refine_iter=5).fit(counts), counts, rename={0: "first"}), counts),
        "classes": (
            Classes(2, regularizer=Labels(), refine_iter=5).fit(table, np.where(few, classes, -1)),
            table,
        ),
        "classes_stream": (stream.partial_fit(codes[:300]).partial_fit(codes[300:]), codes),
    }


if __name__ == "__main__":
    models, expected = examples(), {}
    for name, (model, X) in (models | more_examples(models["mixture"][0])).items():
        X = X[:20]
        save(model, Path(__file__).with_name(f"{name}.rtdm"))
        expected |= {f"{name}_X": X, f"{name}_components": model.components_}
        expected |= {f"{name}_shares": model.transform(X), f"{name}_scores": model.score_samples(X)}
    np.savez_compressed(Path(__file__).with_name("expected.npz"), **expected)
