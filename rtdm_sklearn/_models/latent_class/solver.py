"""The one stage in which latent classes differ from any other model."""

from __future__ import annotations

import numpy as np
import scipy.sparse as sp
from scipy.special import softmax
from sklearn.cluster import kmeans_plusplus

from ..._generic.solver import GenericData, GenericSolver
from ..._protocol.parameters import Parameters


class ClassSolver(GenericSolver):
    def rough_start(self, data: GenericData) -> Parameters:
        ((X, weights),), size = data.rows.sum(lambda block: [block]), self.model.n_components
        X = sp.csr_array(X)
        X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
        seeds = kmeans_plusplus(X, size, sample_weight=weights, random_state=0)[0]
        halves = np.sum(seeds**2, axis=1) / 2
        return self._start_from(data, lambda X: softmax(X @ seeds.T - halves, axis=1))
