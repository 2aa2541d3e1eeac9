"""How the files here were made. Never run it again: later releases must open these very files."""

from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.feature_extraction.text import CountVectorizer

from benchmarks.planted import draw_counts, draw_means, draw_points, draw_topics
from rtdm_sklearn import RegularizedTensorGMM, RegularizedTensorLDA, TextTopicModel, save
from rtdm_sklearn import regularizers as built_in


def examples():
    topics, means = draw_topics(0, 2, 8, 0.3), draw_means(0, 2, 3)
    counts, points = draw_counts(0, topics, 310, 10), draw_points(0, means, 310)[0]
    words = [f"w{column}" for column in range(8)]
    texts = [" ".join(np.repeat(words, row)) for row in counts]
    parts = {
        "seeds": built_in.SeedWords({"first": [words[topics[0].argmax()]]}),
        "prior": built_in.Transfer(pd.DataFrame(topics, columns=words)),
        "tree": built_in.Hierarchy.from_paths({"w0": "A.1", "w1": ["A.2", "B"]}),
        "near": built_in.Hierarchy(sp.csr_array(np.ones((8, 8)))),
        "apart": built_in.AntiCorrelation(),
        "sparse": built_in.DirichletSparsity(0.5),
    }
    lda = RegularizedTensorLDA(
        2, regularizer=built_in.Sum(list(parts.items())), feature_names=words
    )
    gmm = RegularizedTensorGMM(2, regularizer=built_in.GaussianPrior(5.0), random_state=0)
    own = RegularizedTensorLDA(2, regularizer=lambda A: (A**2).sum())
    return {
        "topics": (lda.partial_fit(counts[:300]).partial_fit(counts[300:]), counts[:20]),
        "mixture": (gmm.partial_fit(points[:300]).partial_fit(points[300:]), points[:20]),
        "text": (TextTopicModel(CountVectorizer(), own).fit(texts), np.array(texts[:20])),
    }


if __name__ == "__main__":
    expected = {}
    for name, (model, X) in examples().items():
        save(model, Path(__file__).with_name(f"{name}.rtdm"))
        expected |= {f"{name}_X": X, f"{name}_components": model.components_}
        expected |= {f"{name}_shares": model.transform(X), f"{name}_scores": model.score_samples(X)}
    np.savez_compressed(Path(__file__).with_name("expected.npz"), **expected)
