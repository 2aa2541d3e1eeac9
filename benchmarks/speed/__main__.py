"""Speed, memory and quality, beside scikit-learn, gensim and tomotopy. Keep the machine idle."""

from functools import partial

from ..report import main
from . import growth, mixtures, operations, rivals, topics

if __name__ == "__main__":
    parts = {"rivals": rivals.run, "topics": topics.run, "hard": partial(topics.run, hard=True)}
    main(
        __doc__,
        parts | {"operations": operations.run, "mixtures": mixtures.run, "growth": growth.run},
    )
