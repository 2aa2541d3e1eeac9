"""Learning curves with prior knowledge, beside the simplest rivals."""

from ..report import main
from . import labels, seeds, themes, transfer

PARTS = {
    "seeds": seeds.run,
    "themes": themes.run,
    "transfer": transfer.run,
    "labels": labels.run,
}

if __name__ == "__main__":
    main(__doc__, PARTS)
