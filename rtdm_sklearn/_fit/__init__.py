"""The one flow of a fit, for any model. It starts in `fit`."""
