import os
from pathlib import Path

os.environ.setdefault("SCIPY_ARRAY_API", "1")  # or scikit-learn skips one of its checks
os.environ.setdefault("MPLBACKEND", "agg")

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from threadpoolctl import threadpool_limits

from benchmarks.datasets import load_corpus
from benchmarks.planted import draw_counts, draw_means, draw_points, draw_topics

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=12,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def one_thread():
    with threadpool_limits(1):  # tests run in parallel processes
        yield


@pytest.fixture(scope="session")
def data():
    default = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("RTDM_SKLEARN_DATA", default))
    if not folder.is_dir():
        pytest.skip("the public data sets are absent; point RTDM_SKLEARN_DATA at them")
    return folder


@pytest.fixture(scope="session")
def bbc(data):
    return load_corpus(data, "bbc_news")


@pytest.fixture
def topics():
    return draw_topics(0, 3, 60)


@pytest.fixture
def counts(topics):
    return draw_counts(0, topics, 500)


@pytest.fixture
def words():
    return np.array([f"w{column}" for column in range(60)], dtype=object)


@pytest.fixture
def means():
    return draw_means(0, 3, 5)


@pytest.fixture
def points(means):
    return draw_points(0, means, 600)[0]


@pytest.fixture
def labels(means):
    return draw_points(0, means, 600)[1]


@pytest.fixture(params=["topics", "mixture"])
def case(request, counts, topics, points, means):
    """An estimator class, planted rows for it, and their true components."""
    from rtdm_sklearn import RegularizedTensorGMM, RegularizedTensorLDA

    if request.param == "topics":
        return RegularizedTensorLDA, counts, topics
    return RegularizedTensorGMM, points, means
