"""Models to and from JSON and arrays. Only the types listed here are ever built from a file.

The names in this file are the stored format. If a class or field is renamed in the code, its
stored name stays, or `archive.FORMAT` rises and `Decoder` migrates.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.feature_extraction.text import CountVectorizer

from .. import regularizers
from .._backend.arrays import Array
from .._backend.mixture.summary import MixtureSummary
from .._backend.probe import describe
from .._backend.protocols import Estimate
from .._backend.reservoir import Reservoir
from .._backend.rows import Block
from .._backend.stream import Stream
from .._backend.topics.screening import Census
from .._backend.topics.summary import TopicSummary
from .._base import Memory
from .._gmm import RegularizedTensorGMM
from .._lda import RegularizedTensorLDA
from .._optional import require
from .._text import TextTopicModel
from ..regularizers._missing import MissingCallable
from ..regularizers._priors import Prior, read_prior

MODELS = (RegularizedTensorLDA, RegularizedTensorGMM, TextTopicModel)
_ESTIMATORS: dict[str, type] = {
    "RegularizedTensorLDA": RegularizedTensorLDA,
    "RegularizedTensorGMM": RegularizedTensorGMM,
    "TextTopicModel": TextTopicModel,
    "CountVectorizer": CountVectorizer,
    "AntiCorrelation": regularizers.AntiCorrelation,
    "DirichletSparsity": regularizers.DirichletSparsity,
    "GaussianPrior": regularizers.GaussianPrior,
    "Hierarchy": regularizers.Hierarchy,
    "SeedWords": regularizers.SeedWords,
    "Sum": regularizers.Sum,
    "Transfer": regularizers.Transfer,
    "MissingCallable": MissingCallable,
}
_RECORDS: dict[str, type] = {
    "Block": Block,
    "Census": Census,
    "Estimate": Estimate,
    "Memory": Memory,
    "MixtureSummary": MixtureSummary,
    "Prior": Prior,
    "Reservoir": Reservoir,
    "Stream": Stream,
    "TopicSummary": TopicSummary,
}
_NAMES = {kind: name for name, kind in (_ESTIMATORS | _RECORDS).items()}
_COLLECTIONS = {"tuple": tuple, "set": set, "frozenset": frozenset}
_PRIVATE_STATE = {
    "_component_names",
    "_feature_names",
    "_memory",
    "_penalties",
    "_plain",
    "_sklearn_output_config",
}


def _is_state(name: str) -> bool:
    return name in _PRIVATE_STATE or (name.endswith("_") and not name.startswith("_"))


def _storable(regularizer: Any) -> Any:
    if regularizer is None or type(regularizer) in _NAMES:
        return regularizer
    return MissingCallable(describe(regularizer))


def _parameters(estimator: Any) -> dict[str, Any]:
    parameters = estimator.get_params(deep=False)
    if "regularizer" in parameters:
        parameters["regularizer"] = _storable(estimator.regularizer)
    elif isinstance(estimator, regularizers.Sum):
        parameters["regularizers"] = [(n, _storable(part)) for n, part in estimator.regularizers]
    elif isinstance(estimator, regularizers.Transfer) and hasattr(estimator.prior, "get_params"):
        parameters["prior"] = read_prior(estimator.prior)
    return parameters


class Encoder:
    def __init__(self) -> None:
        self.arrays: list[Array] = []

    def _each(self, values: Iterable[Any]) -> list[Any]:
        return [self.encode(value) for value in values]

    def _fields(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        encoded = {}
        for name, value in fields.items():
            try:
                encoded[name] = self.encode(value)
            except TypeError as error:
                raise TypeError(f"{name}: {error}") from None
        return encoded

    def _table(self, value: Any) -> dict[str, Any]:
        if value.__class__.__module__.startswith("polars") and not hasattr(value, "columns"):
            return {"tuple": self._each(value.to_list())}
        index = list(value.index) if hasattr(value, "iloc") else None
        columns = list(value.columns) if hasattr(value, "columns") else None
        return {"table": self._each([np.array(value.to_numpy()), index, columns])}

    def _array(self, value: Array) -> dict[str, Any]:
        if value.dtype.kind not in "biuf":
            return {"objects": [self._each(value.ravel().tolist()), list(value.shape)]}
        self.arrays.append(np.asarray(value))
        return {"array": len(self.arrays) - 1}

    def encode(self, value: Any) -> Any:
        """Plain JSON values and lists stand for themselves; anything else is ``{tag: body}``."""
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": str(value)}
        if value is None or isinstance(value, int | float | str):
            return value
        if name := _NAMES.get(type(value)):
            if name in _RECORDS:
                return {name: self._fields(value._asdict())}
            state = {key: held for key, held in vars(value).items() if _is_state(key)}
            return {name: [self._fields(_parameters(value)), self._fields(state)]}
        if isinstance(value, np.ndarray):
            return self._array(value)
        if sp.issparse(value):
            matrix = sp.csr_array(value)
            return {"csr": self._each([matrix.data, matrix.indices, matrix.indptr, matrix.shape])}
        if isinstance(value, Mapping):
            return {"dict": [self._each(value), self._each(value.values())]}
        if hasattr(value, "to_numpy"):
            is_index = hasattr(value, "is_monotonic_increasing") and not hasattr(value, "iloc")
            return self._array(value.to_numpy()) if is_index else self._table(value)
        for tag, kind in _COLLECTIONS.items():
            if isinstance(value, kind):
                return {tag: self._each(value)}
        if isinstance(value, list | range | type({}.keys())):
            return self._each(value)
        if isinstance(value, np.random.RandomState):
            return {"RandomState": self.encode(value.get_state())}
        if isinstance(value, np.dtype) or value in (int, float, bool, *np.sctypeDict.values()):
            return {"dtype": np.dtype(value).name}
        raise TypeError(
            f"{value!r} cannot be saved without pickle. Use plain data and a CountVectorizer with "
            "no callables, or save the model with joblib."
        )


def _check_shapes(model: Any) -> None:
    """Compiled kernels trust these shapes."""
    means, weights, dispersions = model._estimate()
    if means.shape != (len(weights), model.n_features_in_) or dispersions.shape != weights.shape:
        raise ValueError("the fitted arrays differ in shape")
    if not all(np.isfinite(values).all() for values in model._estimate()):
        raise ValueError("the fitted arrays are not finite")


class Decoder:
    def __init__(self, arrays: list[Array]) -> None:
        self._arrays = arrays

    def _fields(self, fields: dict[str, Any]) -> dict[str, Any]:
        return {name: self.decode(value) for name, value in fields.items()}

    def _estimator(self, kind: type, parameters: dict[str, Any], state: dict[str, Any]) -> Any:
        estimator = kind(**self._fields(parameters))
        if not all(map(_is_state, state)):
            raise ValueError(f"unknown attributes among {list(state)}")
        vars(estimator).update(self._fields(state))
        if "components_" in state:
            _check_shapes(estimator)
        return estimator

    def decode(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self.decode(item) for item in node]
        if not isinstance(node, dict):
            return node
        ((tag, body),) = node.items()
        if tag in _ESTIMATORS:
            return self._estimator(_ESTIMATORS[tag], *body)
        if tag in _RECORDS:
            return _RECORDS[tag](**self._fields(body))
        body = self.decode(body)
        if tag in _COLLECTIONS:
            return _COLLECTIONS[tag](body)
        match tag:
            case "array":
                return self._arrays[body]
            case "objects":
                return np.fromiter(body[0], object, len(body[0])).reshape(body[1])
            case "float":
                return float(body)
            case "dict":
                return dict(zip(*body, strict=True))
            case "csr":
                matrix = sp.csr_array(tuple(body[:3]), shape=body[3])
                matrix.check_format(full_check=True)
                return matrix
            case "table":
                pandas = require("pandas", "pandas", "Loading a regularizer that holds a table")
                values, index, columns = body
                if columns is None:
                    return pandas.Series(values, index)
                return pandas.DataFrame(values, index, columns)
            case "RandomState":
                random = np.random.RandomState()
                random.set_state(body)
                return random
            case "dtype":
                return np.dtype(body).type
        raise ValueError(f"unknown type {tag!r}")
