"""The experiments of arXiv 1905.10424, through the public estimators."""
