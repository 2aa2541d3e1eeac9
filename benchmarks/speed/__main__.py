"""Speed, memory and quality, beside other libraries. Keep the machine idle."""

from ..report import main
from . import costs, growth, topics

PARTS = {"topics": topics.run, "costs": costs.run, "growth": growth.run}

if __name__ == "__main__":
    main(__doc__, PARTS)
