"""Reproduce the paper's figures, and say whether each claim holds."""

from ..report import main
from . import anticorrelation, cost, gaussian_prior, mesh, sparsity, theorem, transfer

if __name__ == "__main__":
    modules = (gaussian_prior, transfer, anticorrelation, mesh, sparsity, theorem, cost)
    main(__doc__, {module.__name__.rpartition(".")[2]: module.run for module in modules})
