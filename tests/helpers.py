import warnings
from contextlib import contextmanager

import numpy as np
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.metrics import confusion_matrix

from benchmarks.planted import l2_error, matching
from rtdm_sklearn.exceptions import RTDMWarning


@contextmanager
def quiet():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RTDMWarning)
        yield


@contextmanager
def warns_once(category, match):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield
    assert [warning.category for warning in caught] == [category], [w.message for w in caught]
    assert match in str(caught[0].message)


def as_texts(counts, words):
    return [" ".join(np.repeat(words, row)) for row in counts]


def relative_gap(first, second):
    return l2_error(first, second) / np.linalg.norm(first - first.mean(axis=0))


def invariant_gap(model, X):
    """How far the plain fit of real and pseudo-rows is from the regularized fit."""
    if sp.issparse(X):
        union = sp.vstack([X, sp.csr_array(model.pseudo_data_)])
    else:
        union = np.vstack([X, model.pseudo_data_])
    weights = np.r_[np.ones(X.shape[0]), model.pseudo_weights_]
    with quiet():
        plain = clone(model).set_params(regularizer=None).fit(union, sample_weight=weights)
    return relative_gap(model.components_, plain.components_)


def matched_accuracy(labels, shares):
    table = confusion_matrix(np.unique(labels, return_inverse=True)[1], shares.argmax(axis=1))
    places = matching(np.eye(len(table)), table.T / table.sum())
    return table[np.arange(len(table)), places].sum() / table.sum()


def fitted_state(model):
    return {key: value for key, value in vars(model).items() if key.endswith("_")}
