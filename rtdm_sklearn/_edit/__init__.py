"""Editing a fitted topic model."""

from __future__ import annotations

import copy
import warnings
from functools import partial
from typing import Any

import numpy as np

from .._as_code import as_code
from .._data.labels import class_name
from .._linalg.arrays import normalize
from .._models.lda.inference import topic_tokens
from .._models.lda.moments import topic_parameters
from .._protocol.parameters import Parameters, match_components
from .._unwrap import peeled, rewrap
from ..exceptions import RTDMWarning
from ..inspection._fitted import Fitted
from ..regularizers._priors import Prior
from ..regularizers._transfer import Transfer
from .request import read_request
from .topics import Topic, edited, plain_copy


def _check_distinct(names: Any) -> None:
    names = list(names)
    if twice := sorted({name for name in names if names.count(name) > 1}):
        raise ValueError(f"Two topics would be named {twice[0]!r}. Choose another name.")


def _holding(old: Any, X: Any, topics: list[Topic]) -> Any:
    """A fitted estimator with these topics, and a prior that holds them in any later fit."""
    components, weights, names = map(list, zip(*topics, strict=True))
    new = plain_copy(old, len(topics))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RTDMWarning)  # only its moments are kept
        new.fit(X)
    alpha0, rows = old.doc_topic_prior_.sum(), new._read(X).rows
    found = topic_parameters(np.array(components), normalize(np.array(weights)), alpha0)
    for _ in range(2):
        shares = normalize(rows.sum(partial(topic_tokens, found)) + 1)
        found = topic_parameters(found.components, shares, alpha0)
    new._set_parameters(found)
    new._plain = dict(
        Parameters(new._plain).take(match_components(found.components, new._plain["components"]))
    )
    new.unregularized_components_, new._component_names = new._plain["components"], names
    new.topic_word_prior_ = old.topic_word_prior_
    prior = Transfer(Prior(found.components, new._feature_names, names))
    return new.set_params(regularizer=prior, n_pseudo=1.0, refine_iter="auto")


def edit(
    model: Any,
    X: Any,
    *,
    rename: Any = None,
    merge: Any = None,
    split: Any = None,
    drop: Any = None,
    ban: Any = None,
    add: Any = None,
) -> Any:
    """A new fitted model with some topics changed. The others, and the old model, stay as they are.

    Topics are given by number or name, always as in the old model. A merged topic takes its first
    member's place. The second half of a split topic, and any added topics, come last. All the
    weights are estimated again. Names are kept by `save` and ``partial_fit``.

    After any edit but a renaming, the new model's regularizer is a
    `~rtdm_sklearn.regularizers.Transfer` of its own topics, in place of the old one. A later fit
    therefore stays near them, and `~rtdm_sklearn.inspection.bootstrap` takes them as given
    knowledge, so its intervals are narrower. Its attribute ``edits_`` lists the first model's
    settings and then each edit, as code.

    Parameters
    ----------
    model : estimator
        A fitted topic model, alone or in a `TextTopicModel`, pipeline or search. The components
        of any other model can be renamed.
    X : array-like, sparse matrix or iterable of str
        The documents that it was fitted on.
    rename : mapping from topic to str, optional
        New names.
    merge : list of lists of topics, optional
        Each list becomes one topic, as in ``[[3, 7]]``.
    split : topic or list of topics, optional
        Each becomes two, fitted to the tokens that it explains.
    drop : topic or list of topics, optional
        Topics to remove. Their tokens go to the others.
    ban : mapping from topic to list of words, or list of words, optional
        Words to remove from the given topics, or from all.
    add : mapping from str to list of words, optional
        New topics, by name and seeds, as in `~rtdm_sklearn.regularizers.SeedWords`.

    Returns
    -------
    estimator
        A model of the same kind as ``model``; for a search, of the kind that it searched.

    Examples
    --------
    >>> from rtdm_sklearn import RegularizedTensorLDA, edit
    >>> X = [[6, 3, 0, 0], [5, 2, 0, 0], [7, 2, 0, 0], [0, 0, 2, 6], [0, 0, 3, 5]]
    >>> model = RegularizedTensorLDA(2, feature_names=["goal", "team", "law", "vote"]).fit(X)
    >>> new = edit(model, X, rename={0: "sport", 1: "politics"}, ban={0: ["goal"]})
    >>> new.get_feature_names_out().tolist(), new.components_.argmax(axis=1).tolist()
    (['sport', 'politics'], [1, 3])
    """
    asked = {"rename": rename, "merge": merge, "split": split, "drop": drop, "ban": ban, "add": add}
    fitted = Fitted(model)
    old, request = fitted.estimator, read_request(model, fitted, **asked)
    names = [*old._component_names, *[None] * len(fitted.names)][: len(fitted.names)]
    if request.only_renames:
        if {names[k] for k in request.rename} & {*map(class_name, getattr(old, "classes_", ()))}:
            raise ValueError("A class's topic is named by y. Change y and fit again.")
        new = copy.deepcopy(old)
        new._component_names = [request.rename.get(k, name) for k, name in enumerate(names)]
    else:
        X = Fitted.topics(model).prepare(X)
        new = _holding(old, X, edited(old, fitted.prepared_rows(X), request, names, fitted.words))
    _check_distinct(new.get_feature_names_out())
    done = ", ".join(f"{key}={value!r}" for key, value in asked.items() if value is not None)
    new.edits_ = [*getattr(old, "edits_", [as_code(peeled(model))]), f"edit(model, X, {done})"]
    return rewrap(model, new)
