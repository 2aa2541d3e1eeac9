"""Topic models and Gaussian mixtures by tensor decomposition, with any differentiable penalty."""

from . import exceptions, inspection, plot, regularizers
from ._gmm import RegularizedTensorGMM
from ._lda import RegularizedTensorLDA
from ._storage import load, save
from ._text import TextTopicModel
from ._version import __version__

__all__ = [
    "RegularizedTensorGMM",
    "RegularizedTensorLDA",
    "TextTopicModel",
    "__version__",
    "exceptions",
    "inspection",
    "load",
    "plot",
    "regularizers",
    "save",
]
