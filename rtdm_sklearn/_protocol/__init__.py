"""The types that models, solvers and regularizers share with the fit."""
