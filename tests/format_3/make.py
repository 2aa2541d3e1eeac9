"""How the files here were made. Once format 3 is released, never run it again."""

from pathlib import Path

import numpy as np

from benchmarks.planted import draw_counts, draw_means, draw_points, draw_topics
from rtdm_sklearn import RegularizedTensorGMM as GMM
from rtdm_sklearn import RegularizedTensorLatentClass as Classes
from rtdm_sklearn import RegularizedTensorLDA as LDA
from rtdm_sklearn import TextTopicModel, edit, save
from rtdm_sklearn.regularizers import Descriptions, Labels, WordVectors
from tests.format_1.make import examples
from tests.format_2.make import more_examples

random = np.random.default_rng(0)
topics = draw_topics(0, 3, 30)
counts = draw_counts(0, topics, 310, 20)
vectors = counts @ np.sqrt(topics.T) + random.normal(size=(310, 3)) / 10


def newest_examples():
    points, clusters = draw_points(0, draw_means(0, 2, 3), 310)
    holed = np.where(random.random(points.shape) < 0.1, np.nan, points)
    answers = np.where(random.random((310, 4)) < 0.8, clusters[:, None], 1 - clusters[:, None])
    mixed, ratings = np.c_[holed, answers], np.array(["cat", "dog"])[answers]
    y = np.where((np.arange(310) < 40) & (vectors.argmax(axis=1) < 2), vectors.argmax(axis=1), -1)
    texts = np.array([" ".join(np.repeat([f"w{j}" for j in range(30)], row)) for row in counts])
    described = LDA(3, regularizer=Descriptions(["first"], vectors=[[1.0, -0.5, -0.5]]))
    return {
        "gaps": (GMM(2, covariance_type="full").fit(holed), holed),
        "mixed": (Classes("auto").fit(mixed), mixed),
        "raters": (Classes("auto", raters=True).fit(ratings), ratings),
        "merged": (edit(LDA(3).fit(counts), counts, merge=[[1, 2]], ban=[0]), counts),
        "screening": (LDA(3, regularizer=Labels()).fit(counts, y), counts),
        "word_vectors": (LDA(3, regularizer=WordVectors(topics.T + 0.01)).fit(counts), counts),
        "text_vectors": (TextTopicModel(model=described).fit(texts, vectors=vectors), texts),
    }


if __name__ == "__main__":
    models, expected = examples(), {"text_vectors_vectors": vectors[:20]}
    models |= more_examples(models["mixture"][0]) | newest_examples()
    for name, (model, X) in models.items():
        X = X[:20]
        # A stream is saved with its rows, and every other model without.
        keep_rows = name in ("topics", "mixture", "tied", "classes_stream")
        save(model, Path(__file__).with_name(f"{name}.rtdm"), keep_rows=keep_rows)
        expected |= {f"{name}_X": X, f"{name}_components": model.components_}
        expected |= {f"{name}_shares": model.transform(X), f"{name}_scores": model.score_samples(X)}
        if hasattr(model, "classes_"):
            expected[f"{name}_probabilities"] = model.predict_proba(X)
    np.savez_compressed(Path(__file__).with_name("expected.npz"), **expected)
