"""What a model of your own is built from. :doc:`/own_model` walks through one."""

from ._core.decomposer import Decomposer
from ._core.model import MomentModel
from ._core.parameters import NotIdentified
from ._core.simplices import Simplices
from ._core.spaces import Real, Simplex
from ._core.tensor import outer_sum
from ._estimator import Encoded, MomentEstimator

__all__ = [
    "Decomposer",
    "Encoded",
    "MomentEstimator",
    "MomentModel",
    "NotIdentified",
    "Real",
    "Simplex",
    "Simplices",
    "outer_sum",
]
