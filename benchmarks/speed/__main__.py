"""Speed, memory and quality, beside other libraries. Keep the machine idle."""

from ..report import main
from . import costs, features, growth, topics

PARTS = {
    "tune": topics.tune,
    "topics": topics.run,
    "costs": costs.run,
    "growth": growth.run,
    "features": features.run,
}

if __name__ == "__main__":
    main(__doc__, PARTS)
