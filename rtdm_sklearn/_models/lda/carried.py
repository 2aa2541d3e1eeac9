"""What EM knows of a stream's documents once they have left it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..._core.arrays import Array
from ..._core.stream import Summary, check_version

# The fields' names are stored in files. To change them, raise this and read the older ones too.
_VERSION = 1


class Carried(NamedTuple):
    counts: Array  # (D, K) each word's tokens in each topic, as they were last assigned
    masses: Array | None = None  # (4, K) of the prior that was learned with them

    def to_summary(self) -> Summary:
        return {"version": _VERSION} | self._asdict()

    @classmethod
    def from_summary(cls, summary: Summary) -> Carried:
        check_version(summary, _VERSION)
        return cls(summary["counts"], summary["masses"])

    def routed(self, topics: Array) -> Array:
        """The counts, each old topic's given whole to the one of ``topics`` that fits it best.

        Shared out word by word, they would blur topics that overlap.
        """
        logs = np.log(0.99 * topics + 0.01 * topics.mean(axis=0) + 1e-300)
        return self.counts @ np.eye(len(topics))[np.argmax(logs @ self.counts, axis=0)]
