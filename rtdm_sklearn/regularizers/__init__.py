"""Built-in regularizers, and the types for writing your own.

Each is a callable ``R(A) -> scalar`` whose parameters a search can reach, as in
``regularizer__sigma``. Wherever one takes columns, strings are names and ints are positions.
"""

from .._protocol.penalty import Context, Penalty
from ._anticorrelation import AntiCorrelation
from ._descriptions import Descriptions
from ._gaussian import GaussianPrior
from ._hierarchy import Hierarchy
from ._labels import Labels
from ._parameters import ClusterSizes, ParameterPenalty
from ._seeds import SeedWords
from ._sparsity import DirichletSparsity
from ._sum import Sum
from ._transfer import Transfer
from ._word_vectors import WordVectors

__all__ = [
    "AntiCorrelation",
    "ClusterSizes",
    "Context",
    "Descriptions",
    "DirichletSparsity",
    "GaussianPrior",
    "Hierarchy",
    "Labels",
    "ParameterPenalty",
    "Penalty",
    "SeedWords",
    "Sum",
    "Transfer",
    "WordVectors",
]
