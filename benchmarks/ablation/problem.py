"""One row of the quick scoreboard: a single fit, and one score of it."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from sklearn.base import clone

# The smallest change that matters: in held-out nats a token or an answer; in nats a row; and in a
# share, such as accuracy, the adjusted Rand index, NMI or a relative error.
NATS, ROW_NATS, SHARE = 0.005, 0.05, 0.01


class Problem(NamedTuple):
    model: Any
    inputs: tuple[Any, ...]  # the arguments of ``fit``
    score: Callable[[Any], float]  # of the fitted model; higher is better
    n_chunks: int = 0  # if not zero, the rows go to ``partial_fit`` in this many parts

    def solve(self) -> float:
        model = clone(self.model)
        if not self.n_chunks:
            return float(self.score(model.fit(*self.inputs)))
        (X,) = self.inputs
        size = -(-X.shape[0] // self.n_chunks)
        for start in range(0, X.shape[0], size):
            model.partial_fit(X[start : start + size])
        return float(self.score(model))


class Task(NamedTuple):
    name: str
    draw: Callable[[Path, int], Problem]  # from the data folder and a seed
    resolution: float

    def unrefined(self) -> Task:
        """The same task at ``refine_iter=0``, which is the paper's method."""

        def draw(data: Path, seed: int) -> Problem:
            problem = self.draw(data, seed)
            return problem._replace(model=clone(problem.model).set_params(refine_iter=0))

        return Task(f"{self.name}, unrefined", draw, self.resolution)
