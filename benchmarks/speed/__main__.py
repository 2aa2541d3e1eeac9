"""Speed, memory and quality, beside other libraries. Keep the machine idle."""

from ..report import main
from . import growth, mixtures, operations, regularized, rivals, topics

if __name__ == "__main__":
    parts = {
        "rivals": rivals.run,
        "topics": topics.run,  # reads what the part before wrote
        "hard": topics.run_hard,
        "regularized": regularized.run,
        "operations": operations.run,
        "cores": operations.run_cores,
        "floor": operations.run_floor,
        "mixtures": mixtures.run,
        "growth": growth.run,
    }
    main(__doc__, parts)
