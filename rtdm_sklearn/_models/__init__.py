"""One folder for each model. None imports another."""
