"""What a model of your own is built from. :doc:`/own_model` walks through one."""

from ._core.decomposer import Decomposer
from ._core.model import MomentModel
from ._core.parameters import NotIdentified
from ._core.spaces import Real, Simplex
from ._core.tensor import outer_sum
from ._estimator import MomentEstimator

__all__ = [
    "Decomposer",
    "MomentEstimator",
    "MomentModel",
    "NotIdentified",
    "Real",
    "Simplex",
    "outer_sum",
]
