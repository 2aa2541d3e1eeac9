"""One HTML file that says what a topic model found."""

from __future__ import annotations

import os
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._optional import require
from .._storage.archive import write_whole
from ..inspection._bootstrap import Resamples, Study
from ..inspection._fitted import Fitted
from .content import gather


def write_report(
    model: Any,
    X: Any,
    path: str | os.PathLike[str],
    *,
    metadata: Any = None,
    covariates: Any = None,
    title: str = "Topic model report",
    relevance: float | str = "auto",
    resamples: Resamples | int | None = None,
    random_state: int | np.random.RandomState | None = 0,
    sample_weight: ArrayLike | None = None,
) -> None:
    """Write one HTML file on a topic model, for a colleague to read or print.

    It holds each topic's prevalence, stability, words and top documents, the effects of the
    metadata, what any prior changed, and the settings. It has no script and needs no network. It
    quotes your documents and metadata. It needs the ``report`` extra.

    Parameters
    ----------
    model : estimator
        A fitted topic model, alone or in a `TextTopicModel`, pipeline or search.
    X : array-like, sparse matrix or iterable of str
        The documents that it was fitted on. Without texts, a document is shown by its words.
    path : str or path-like
        The file. If the call fails, an earlier file of that name stays as it was.
    metadata : data frame, optional
        One row for each document. All of it is shown beside the excerpts.
    covariates : list of str or data frame, optional
        The columns of ``metadata`` whose effects are fitted, as in
        `~rtdm_sklearn.inspection.prevalence_effects`; or a table, which is fitted and not shown. By
        default, they are the columns that are not identifiers, and the report names the others.
    title : str, default="Topic model report"
        The heading.
    relevance : "auto" or float, default="auto"
        Ranks the top words; see `~rtdm_sklearn.inspection.top_words`.
    resamples : Resamples or int, optional
        The result of `~rtdm_sklearn.inspection.bootstrap`, or the number of refits; by default 30.
    random_state : int, RandomState instance or None, default=0
        Seeds any new refits.
    sample_weight : array-like of shape (n_samples,), optional
        The weights that it was fitted with. The result of ``bootstrap`` brings its own.
    """
    jinja = require("jinja2", "report", "write_report")
    target = Path(path)
    if not target.resolve().parent.is_dir():  # before the refits
        raise FileNotFoundError(f"The folder of {path} does not exist. Create it first.")
    X, count = list(X) if hasattr(X, "__next__") else X, 30 if resamples is None else resamples
    study = Study(Fitted.topics(model), X, sample_weight, count, random_state)
    content = gather(model, X, study, metadata, covariates, relevance)
    pages = jinja.Environment(autoescape=True, trim_blocks=True, undefined=jinja.StrictUndefined)
    template = pages.from_string(files(__name__).joinpath("page.html").read_text(encoding="utf-8"))
    page = template.render(title=title, **content).encode("utf-8", "backslashreplace")
    write_whole(target, lambda file: file.write(page))
