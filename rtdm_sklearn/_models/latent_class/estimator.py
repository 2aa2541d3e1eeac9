"""The latent class model's estimator."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from ..._data.arguments import check_flag
from ..._data.blocks import check_weights
from ..._data.tables import columns_of, is_dask, matched_columns, warn_of_case
from ..._docstrings import with_shared_parts
from ..._estimator import Encoded, MomentEstimator
from ..._linalg.arrays import Array
from . import encoding
from .encoding import Tally, as_table
from .model import LatentClasses


@with_shared_parts
class RegularizedTensorLatentClass(MomentEstimator):
    """Latent classes for a table of categories with gaps, regularized through pseudo-data.

    Each row belongs to one class, and given that, its columns are independent. ``X`` is a pandas,
    polars, pyarrow or dask table, or an array, of strings, categoricals, booleans or integer
    codes. None, NaN, ``pd.NA`` and blank strings are missing, and so are the cells that a sparse
    matrix does not store. Missing cells are left out of the likelihood.

    Parameters
    ----------
    n_components : int, default=2
        The number of classes.
    category_prior : float or "auto", default="auto"
        The counts added to each category of each class; 0 gives maximum likelihood. "auto" is 0.5
        for the decomposition. Refinement learns it from the rows, up to 1.5. It then favours
        frequent categories, and for raters, what the other raters call that class.
    categories : "auto", list of lists or mapping, default="auto"
        Each column's categories, or those of some columns by name. "auto" takes those that the
        training rows use: sorted, or in a categorical column's own order. It refuses a column of
        more than 20 values if some are fractional or most are unique, and any of more than 1000.
    one_hot : bool, default=False
        Whether ``X`` already has a column for each of ``categories``. Its entries may then be
        probabilities, for answers that are uncertain.
    $prior
    $control
    $running

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_categories)
        Each class's probabilities, column by column. Those of one column add up to 1.
    category_names_ : ndarray of str of shape (n_categories,)
        What each of those stands for, as "column=category". Regularizers use these names.
    columns_ : ndarray of str of shape (n_columns,)
        The columns' names, or "x0", "x1" and so on.
    categories_ : list of ndarray
        Each column's categories. ``partial_fit`` adds those that it meets.
    weights_ : ndarray of shape (n_components,)
        Each class's share of the rows.
    category_prior_ : float
        The counts that were added to each category.
    $fitted

    Examples
    --------
    >>> from rtdm_sklearn import RegularizedTensorLatentClass
    >>> votes = 6 * [["yes", "yes", "no"]] + 4 * [["no", "no", "yes"]] + [["no", None, "yes"]]
    >>> model = RegularizedTensorLatentClass().fit(votes)
    >>> model.category_names_.tolist()
    ['x0=no', 'x0=yes', 'x1=no', 'x1=yes', 'x2=no', 'x2=yes']
    >>> model.predict([["yes", None, None], [None, "no", "yes"]]).tolist()
    [0, 1]
    """

    def __init__(
        self,
        n_components: int = 2,
        *,
        category_prior: float | str = "auto",
        categories: Any = "auto",
        one_hot: bool = False,
        regularizer: Any = None,
        n_pseudo: int | float | str = "auto",
        lam: float | str = "auto",
        strength: float = 1.0,
        feature_names: Any = None,
        max_iter: int = 300,
        tol: float = 1e-2,
        refine_iter: int | str = "auto",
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
        self.category_prior = category_prior
        self.categories = categories
        self.one_hot = one_hot

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type, inputs = "density_estimator", tags.input_tags
        inputs.categorical = inputs.string = inputs.allow_nan = True
        inputs.positive_only = False
        return tags

    def make_model(self) -> LatentClasses:
        categories = getattr(self, "categories_", None)
        if categories is None:
            categories = (
                self.categories if self.one_hot and isinstance(self.categories, list) else ()
            )
        sizes = tuple(len(values) for values in categories if len(values))
        names = [str(value) for values in categories for value in values]
        distinct, votes = np.unique(names, return_inverse=True)
        are_votes = len(distinct) == self.n_components
        return LatentClasses(
            self.n_components, sizes, self.category_prior, tuple(votes) if are_votes else ()
        )

    @property
    def category_names_(self) -> Array:
        check_is_fitted(self)
        return self._feature_names

    def encode(
        self, X: Any, *, reset: bool = False, learn: bool = False, sample_weight: Any = None
    ) -> Encoded:
        """The table as sparse one-hot rows, and the names of their columns.

        Leave the other arguments to the estimator, which sets them while it fits.
        """
        if not learn:
            check_is_fitted(self)
        check_flag(self.one_hot, "one_hot")
        if self.one_hot:
            return self._check_one_hot(X, reset)
        X = matched_columns(self, X, reset)
        if is_dask(X):
            from .partitions import Partitions

            parts = Partitions(X, sample_weight)
            self._check_columns(parts.header, reset)
            if learn:
                self._learn(parts.tally(), reset)
            rows = parts.one_hot(self.columns_, self.categories_)
        else:
            self._check_columns(table := as_table(X), reset)
            columns, weights = [*columns_of(table)], check_weights(sample_weight, table.shape[0])
            if reset and isinstance(self.categories, str) and sample_weight is None:
                encoding.refuse_long_table(columns, self.columns_, len(weights))
            if learn:
                self._learn([Tally.of(column, weights) for column in columns], reset)
            rows = encoding.one_hot(columns, self.columns_, self.categories_, weights)
        if rows.shape[1] == 0:  # no answers yet: fit refuses empty rows, and a stream skips them
            n_rows = 1 if is_dask(X) else rows.shape[0]
            return Encoded(sp.csr_array((n_rows, 1)), np.array([""], object))
        return Encoded(rows, encoding.feature_names(self.columns_, self.categories_))

    def _name_columns(self, names: Any, count: int) -> None:
        self.columns_: Array = np.array(
            [f"x{j}" for j in range(count)] if names is None else names, object
        )

    def _check_columns(self, table: Any, reset: bool) -> None:
        validate_data(self, table, reset=reset, skip_check_array=True)
        if reset:
            self._name_columns(self._resolve_names(), table.shape[1])

    def _learn(self, tallies: list[Tally], reset: bool) -> None:
        known = [np.empty(0, object)] * len(tallies) if reset else self.categories_
        given, found = encoding.read_given(self.categories, self.columns_), []
        for name, tally, before, listed in zip(self.columns_, tallies, known, given, strict=True):
            if listed is None:
                found.append(encoding.learned(name, tally, before))
            else:
                found.append(before if len(before) else listed)
        grown = [
            j for j, listed in enumerate(given) if listed is None and len(found[j]) > len(known[j])
        ]
        warn_of_case(self.columns_[grown], [found[j] for j in grown])
        self.categories_: list[Array] = found

    def _check_one_hot(self, X: Any, reset: bool) -> Encoded:
        if reset:
            if not isinstance(self.categories, list) or any(v is None for v in self.categories):
                raise ValueError("With one_hot=True, categories must hold a list for each column.")
            self._name_columns(self.feature_names, len(self.categories))
            self.categories_ = encoding.read_given(self.categories, self.columns_)
        names = encoding.feature_names(self.columns_, self.categories_)
        X = sp.csr_array(validate_data(self, X, reset=reset, accept_sparse="csr", dtype=float))
        sizes = self.make_model().sizes
        members = sp.csr_array(sp.block_diag([np.ones((size, 1)) for size in sizes]))
        if X.shape[1] != len(names) or (X @ members).max() > 1 + 1e-9:
            raise ValueError(
                f"With one_hot=True, X needs a column for each of the {len(names)} categories, and "
                "a row's entries for one question may add up to at most 1."
            )
        return Encoded(X, names)

    def for_encoded(self, components: Array) -> RegularizedTensorLatentClass:
        """An unfitted copy with ``one_hot=True``, for rows such as `encode` gives.

        Unless the categories are known, a column ends wherever all ``components`` add up to 1.
        """
        model = clone(self).set_params(one_hot=True)
        if hasattr(self, "categories_"):
            listed = [values.tolist() for values in self.categories_]
            return model.set_params(categories=listed, feature_names=self.columns_.tolist())
        if isinstance(self.categories, list):
            return model
        totals = np.cumsum(components, axis=1)
        ends = np.flatnonzero(np.isclose(totals, np.rint(totals), rtol=0).all(axis=0)) + 1
        return model.set_params(categories=[list(range(n)) for n in np.diff(ends, prepend=0)])

    def sample(self, n_samples: int = 1) -> tuple[Any, Array]:
        """Draw rows from the model.

        Parameters
        ----------
        n_samples : int, default=1
            The number of rows.

        Returns
        -------
        X : ndarray of object of shape (n_samples, n_columns)
            A category in every cell; with ``one_hot``, the sparse rows instead.
        classes : ndarray of shape (n_samples,)
            The number of each row's class.
        """
        rows, classes = super().sample(n_samples)
        if self.one_hot:
            return rows, classes
        table = np.full((n_samples, len(self.categories_)), None)
        answered = [len(values) > 0 for values in self.categories_]
        table[:, answered] = np.concatenate(self.categories_)[rows.indices].reshape(n_samples, -1)
        return table, classes
