"""Warnings that the estimators raise. Filter `RTDMWarning` to catch them all."""

__all__ = ["DataWarning", "IdentifiabilityWarning", "RTDMWarning", "RegularizerWarning"]


class RTDMWarning(UserWarning):
    """Base class of this package's warnings."""


class DataWarning(RTDMWarning):
    """The rows are not what the model expects: outliers, duplicates, fractional counts."""


class IdentifiabilityWarning(RTDMWarning):
    """The data do not determine the requested components, or their moments do not."""


class RegularizerWarning(RTDMWarning):
    """The regularizer has no effect, was partly skipped, or contradicts the data."""
