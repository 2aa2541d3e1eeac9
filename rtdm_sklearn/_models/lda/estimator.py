"""The topic model's estimator."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..._data.arguments import check_count
from ..._estimator import MomentEstimator
from ..._linalg.arrays import Array, Sparse
from .inference import scores_and_tokens
from .model import TopicModel
from .solver import TopicSolver
from .stream import TopicStreamer


class RegularizedTensorLDA(MomentEstimator):
    """Latent Dirichlet allocation by tensor decomposition, regularized through pseudo-data.

    Parameters
    ----------
    n_components : int, default=10
        The number of topics, at most 500.
    regularizer : callable, optional
        Any ``R(A) -> scalar`` that autograd can differentiate, where ``A`` is shaped like
        ``components_``; smaller is better. See :mod:`rtdm_sklearn.regularizers`.
    n_pseudo : int, float or "auto", default="auto"
        How many real rows the pseudo-data weigh. An int is a count, whose influence fades as data
        grow. A float from 0 to 1 is a share of the training rows, and never fades. Zero gives the
        plain fit. "auto" is the weight that the data give a target, such as an earlier model;
        for other penalties, it is a quarter of the rows, at most 250.
    lam : float or "auto", default="auto"
        The penalty's weight: the paper's lambda. "auto" follows the data's evidence for a target.
        For other penalties, it takes a scale from their gradient, and backs off if that would
        wreck the fit. The "auto" rules may improve between releases.
    strength : float, default=1.0
        Multiplies ``lam``. With ``lam="auto"``, (0.1, 1, 10) is a grid that suits any data.
    alpha0 : float or "auto", default=1.0
        The sum of the document prior: small if documents keep to one topic. "auto" picks the
        value under which the training rows are most likely.
    topic_word_prior : float, "auto" or None, default=None
        The counts added to each word of each topic. "auto" learns them from the rows. None is
        0.05 for the decomposition, and "auto" for refinement.
    feature_names : array-like of str, optional
        Names of the columns, for regularizers that use names. A data frame brings its own.
    max_iter : int, default=300
        The most steps of the pseudo-data loop.
    tol : float, default=1e-2
        The loop stops when ten steps gain less than this share of all that it has gained, or when
        four steps add under a fifth of this share to the components' squared move.
    refine_iter : int or "auto", default=0
        Rounds of likelihood ascent after the decomposition, with the penalty kept. Zero is the
        paper's method. "auto" runs to convergence, for at most 500 rounds; use it on real text.
    robust : bool, default=True
        Whether to cap bursts of one word, lighten giant documents, and damp the words of tiny
        topics that crowd out larger ones. False counts every token as it is.
    random_state : int, RandomState instance or None, default=None
        Seeds `sample`. Fitting is deterministic.
    verbose : int, default=0
        If positive, show a progress bar for each long phase.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        Topics; each row sums to 1. Those that the regularizer names come first, in its order,
        and the rest by their weight in the plain fit.
    weights_ : ndarray of shape (n_components,)
        Each topic's expected share of the tokens.
    doc_topic_prior_ : ndarray of shape (n_components,)
        The Dirichlet prior of a document's topic shares. It is in proportion to ``weights_``,
        unless giant documents were lightened.
    topic_word_prior_ : float
        The counts that were added to each word of each topic. Where refinement learns them, it
        adds a quarter as many again, spread by the words' frequencies.
    pseudo_data_ : ndarray of shape (n_pseudo_rows, n_features)
        Word distributions, stored as documents of 1e12 tokens. Unless refined, ``components_``
        is the plain fit of the real rows and these, weighted by ones and ``pseudo_weights_``.
    pseudo_weights_ : ndarray of shape (n_pseudo_rows,)
        Their weights. Together they hold as many tokens as ``n_pseudo_`` average rows.
    unregularized_components_ : ndarray of shape (n_components, n_features)
        The plain fit, unrefined, in the same row order.
    screening_ : dict of ndarray
        What ``robust`` changed. "rows" are the lightened rows of the last ``X``, and "row_weights"
        the share of its weight that each kept. For each word, "capped_tokens" counts the tokens
        that the moments did not see, and "word_damping" is its factor, 1 if it was left alone.
    spectrum_ : ndarray
        The leading eigenvalues of the second moment, a few more than the fit uses. Empty if the
        moments were not formed.
    fit_method_ : {"moments", "likelihood"}
        "likelihood" if the moments could not identify the model; a warning gives the cause.
    lam_ : float
        The penalty's weight as used, ``strength`` included; 0 for a plain fit.
    n_pseudo_ : float
        The number of rows that the pseudo-data stood for; 0 for a plain fit.
    history_ : dict of ndarray
        For each step of the loop: "loss", its terms "pseudo_cost" and "penalty" (not multiplied
        by ``lam_``), and whether the step was "refreshed" on the real rows. The answer is the
        refreshed step of least loss, or the start, or the last if the loop overshot a target.
        Empty arrays for a plain fit. A target that is weighed during refinement needs no loop,
        and leaves one entry. With ``lam`` and ``refine_iter`` both "auto", other penalties need
        none either, and leave an entry for each round.
    n_iter_ : int
        Steps of the loop; 1 for a plain fit.
    n_refine_iter_ : int
        Rounds of refinement, from the start that won.
    converged_ : bool
        Whether the loop stopped before ``max_iter``, and any refinement converged: its last two
        rounds each changed the score by under 0.0002 nats a token, or its last moved the topics
        by a small part of their sampling error.
    classes_ : ndarray
        The classes of ``y``, only if the regularizer has read them.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of str
        The columns' names, if `fit` was given a data frame.

    Examples
    --------
    >>> import numpy as np
    >>> from rtdm_sklearn import RegularizedTensorLDA
    >>> from rtdm_sklearn.regularizers import SeedWords
    >>> words = ["goal", "match", "team", "vote", "party", "law"]
    >>> topics = np.array([[5, 3, 2, 0, 0, 0], [0, 0, 0, 5, 3, 2]]) / 10
    >>> random = np.random.default_rng(0)
    >>> X = random.multinomial(30, random.dirichlet([0.5, 0.5], 200) @ topics)
    >>> seeds = SeedWords({"politics": ["law"], "sport": ["team"]})
    >>> model = RegularizedTensorLDA(2, regularizer=seeds, feature_names=words).fit(X)
    >>> model.get_feature_names_out().tolist()
    ['politics', 'sport']
    >>> [words[column] for column in model.components_.argmax(axis=1)]
    ['vote', 'goal']
    """

    _solver_type, _streamer_type = TopicSolver, TopicStreamer

    def __init__(
        self,
        n_components: int = 10,
        *,
        regularizer: Any = None,
        n_pseudo: int | float | str = "auto",
        lam: float | str = "auto",
        strength: float = 1.0,
        alpha0: float | str = 1.0,
        topic_word_prior: float | str | None = None,
        feature_names: Any = None,
        max_iter: int = 300,
        tol: float = 1e-2,
        refine_iter: int | str = "auto",
        robust: bool = True,
        random_state: int | np.random.RandomState | None = None,
        verbose: int = 0,
    ) -> None:
        super().__init__(
            n_components,
            regularizer=regularizer,
            n_pseudo=n_pseudo,
            lam=lam,
            strength=strength,
            feature_names=feature_names,
            max_iter=max_iter,
            tol=tol,
            refine_iter=refine_iter,
            random_state=random_state,
            verbose=verbose,
        )
        self.alpha0 = alpha0
        self.topic_word_prior = topic_word_prior
        self.robust = robust

    def make_model(self) -> TopicModel:
        model = TopicModel(self.n_components, self.alpha0, self.topic_word_prior, self.robust)
        if not hasattr(self, "_stream"):
            return model
        return replace(model, n_tokens=max(round(self._stream.size / self._stream.n_samples), 3))

    def perplexity(self, X: Any, sample_weight: ArrayLike | None = None) -> float:
        """The exponential of minus the log-likelihood per token. Lower is better.

        Parameters
        ----------
        X : {array-like, sparse matrix, dask array} of shape (n_samples, n_features)
            Held-out counts.
        sample_weight : array-like of shape (n_samples,), optional
            Weights of the rows.

        Returns
        -------
        float
            The perplexity.
        """
        rows = self._read(X, sample_weight).rows
        total, n_tokens = rows.sum(partial(scores_and_tokens, [self._parameters()])) or (0, 0)
        if n_tokens == 0:
            raise ValueError("Perplexity is per token, and X holds none. Pass non-empty documents.")
        return float(np.exp(-total[0] / n_tokens))

    def sample(self, n_samples: int = 1, *, n_tokens: int | None = None) -> tuple[Sparse, Array]:
        """Draw documents from the model.

        Parameters
        ----------
        n_samples : int, default=1
            The number of documents.
        n_tokens : int, optional
            Their length. By default, the mean length in training.

        Returns
        -------
        X : sparse array of shape (n_samples, n_features)
            Counts.
        shares : ndarray of shape (n_samples, n_components)
            The topic shares behind each.
        """
        model = self.make_model()
        if n_tokens is not None:
            model = replace(model, n_tokens=check_count(n_tokens, "n_tokens", 1))
        return self._sample(model, n_samples)
