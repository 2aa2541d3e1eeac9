"""The method, for any model. It imports no model, and neither scikit-learn nor dask."""
