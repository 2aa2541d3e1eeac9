"""Topic models and Gaussian mixtures by tensor decomposition, with any differentiable penalty."""

from . import exceptions, regularizers
from ._gmm import RegularizedTensorGMM
from ._lda import RegularizedTensorLDA
from ._text import TextTopicModel

__version__ = "0.1.0"
