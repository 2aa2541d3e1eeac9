"""The parts of a docstring that all three estimators share."""

from __future__ import annotations

from inspect import cleandoc
from string import Template
from typing import TypeVar

Class = TypeVar("Class", bound=type)

_PARTS = {
    "prior": """
        regularizer : callable, optional
            Any ``R(A) -> scalar`` that autograd can differentiate, where ``A`` is shaped like
            ``components_``; smaller is better. See :mod:`rtdm_sklearn.regularizers`.
        n_pseudo : int, float or "auto", default="auto"
            The weight of the pseudo-data, as a number of real rows. An int is a count, whose
            influence fades as data grow. A float from 0 to 1 is a share of the training rows, and
            never fades. Zero switches the regularizer off. If the penalty pulls towards a target,
            such as an earlier model, "auto" estimates the target's weight from the data. For other
            penalties, it is a quarter of the rows, at most 250.
        lam : float or "auto", default="auto"
            The penalty's weight: the paper's lambda. For a penalty with a target, "auto" is set by
            how well the target agrees with the data. For other penalties, it is chosen by the
            likelihood of held-out rows; see :doc:`/tuning`. A number is used as given.
        strength : float, default=1.0
            Multiplies ``lam``, after "auto" has chosen it.
        """,
    "control": """
        feature_names : array-like of str, optional
            Names of the columns, for regularizers that use names. By default, those of a data
            frame's columns.
        max_iter : int, default=300
            The most steps of the pseudo-data loop. If EM follows and ``n_pseudo`` is "auto", the
            loop only gives EM a start, and takes at most 15.
        tol : float, default=1e-2
            The pseudo-data loop stops when five steps lower the loss by less than ``tol`` times its
            total fall so far. It also stops when the components' squared movement over four steps
            is less than ``tol / 5`` times their squared distance from where they began.
        refine_iter : int or "auto", default="auto"
            Rounds of EM after the decomposition, with the penalty still applied. "auto" runs to
            convergence, and gives up after 500 rounds. Zero is the paper's method alone;
            :ref:`without-refinement` says when to want that.
        """,
    "running": """
        random_state : int, RandomState instance or None, default=None
            Seeds `sample`, and the first pseudo-rows of a model of your own. Nothing else is
            random.
        verbose : int, default=0
            If positive, show a progress bar for each long phase.
        """,
    "fitted": """
        n_components_ : int
            The number of components, as given or chosen.
        pseudo_data_ : ndarray of shape (n_pseudo_rows, n_features)
            The pseudo-rows. With ``refine_iter=0``, ``components_`` is the unregularized fit of the
            real rows, with weight 1, together with these rows, with ``pseudo_weights_``.
        pseudo_weights_ : ndarray of shape (n_pseudo_rows,)
            Their weights.
        unregularized_components_ : ndarray of shape (n_components, n_features)
            What the same fit gives without the regularizer, in the same row order.
        spectrum_ : ndarray
            The leading eigenvalues of the second moment, a few more than the fit uses. Empty if the
            moments were not formed. A Gaussian mixture that is not spherical standardises its
            columns first.
        fit_method_ : {"moments", "likelihood"}
            "likelihood" if the method of moments failed or did not apply, so that EM made the fit.
        lam_ : float
            The penalty's weight as used, ``strength`` included; 0 for an unregularized fit.
        n_pseudo_ : float
            The number of rows that the pseudo-data stood for; 0 for an unregularized fit.
        history_ : dict of ndarray
            For each step of the loop: "loss", its terms "pseudo_cost" and "penalty" (not multiplied
            by ``lam_``), and "refreshed", which says whether the step was recomputed exactly from
            all the rows. The loop returns the refreshed step of least loss, or a shorter move if
            that overshot a target. The arrays are empty for an unregularized fit. They have one
            entry if EM applied a target as a prior, without the loop.
        n_iter_ : int
            Steps of the loop; 1 for an unregularized fit.
        n_refine_iter_ : int
            Rounds of EM, counting only the run from the best start.
        converged_ : bool
            Whether the loop stopped before ``max_iter``, and any refinement converged; see
            :ref:`convergence`. A loop that only gives EM a start counts as converged.
        classes_ : ndarray
            The classes of ``y``, only if the regularizer has read them.
        edits_ : list of str
            After `~rtdm_sklearn.edit`, the first model's settings and then each edit, as code.
        n_features_in_ : int
            The number of columns seen in `fit`.
        feature_names_in_ : ndarray of str
            The columns' names, if `fit` was given a data frame.
        column_labels_ : ndarray of str
            The same, where the frame's columns are named by numbers.
        """,
}


def with_shared_parts(estimator: Class) -> Class:
    """Fill in each ``$part`` of the class's docstring."""
    parts = {name: cleandoc(text) for name, text in _PARTS.items()}
    estimator.__doc__ = Template(cleandoc(estimator.__doc__ or "")).substitute(parts)
    return estimator
