"""What a fit is asked for, and what it gives."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .arrays import Array
from .descent import Descent
from .labelled import Labelled
from .parameters import Parameters
from .penalty import Penalty
from .progress import Track
from .pseudo_data import as_history
from .rows import Block
from .solver import Notes

# Fixed, as documented: n_pseudo="auto" is this share of the rows, up to this many, wherever
# no target sets it.
_AUTO_PSEUDO_SHARE = 0.25
_AUTO_PSEUDO_CAP = 250


@dataclass(frozen=True)
class Settings:
    regularizer: Any
    n_pseudo: int | float | str
    lam: float | str
    strength: float
    feature_names: Array | None
    max_iter: int
    tol: float
    refine_iter: int | str
    random: np.random.RandomState
    track: Track
    is_partial: bool = False
    labelled: Labelled | None = None

    def pseudo_count(self, n_samples: float, wanted: float = 0.0) -> float:
        if isinstance(self.n_pseudo, str):
            return min(max(_AUTO_PSEUDO_SHARE * n_samples, wanted), _AUTO_PSEUDO_CAP)
        return self.n_pseudo * n_samples if isinstance(self.n_pseudo, float) else self.n_pseudo


@dataclass(frozen=True)
class Result:
    parameters: Parameters
    plain: Parameters
    method: str
    data: Any  # the solver's `Data`
    notes: Notes = ()
    lam: float = 0.0
    n_pseudo: float = 0
    radius: float = np.inf  # how far the pseudo-data's variables may move
    pseudo: Block | None = None
    variables: Array | None = None
    history: dict[str, Array] = field(default_factory=lambda: as_history([]))
    converged: bool = True  # of the pseudo-data loop
    n_rounds: int = 0
    refine_converged: bool = True
    state: Any = None  # after the last round of refinement
    component_names: Sequence[str | None] | None = None
    # The penalty of the plain fit and of the answer.
    penalties: tuple[float, float] | None = None

    def descent(self, penalty: Penalty) -> Descent:
        return Descent(penalty.value, self.lam, self.radius)

    def noting(self, *notes: Warning) -> Result:
        return replace(self, notes=self.notes + notes)

    def reordered(self, order: Array) -> Result:
        return replace(self, parameters=self.parameters.take(order), plain=self.plain.take(order))
