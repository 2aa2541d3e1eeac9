"""Learning curves with prior knowledge, beside the simplest rivals."""

from ..report import main
from . import labels, seeds, shapes, themes, transfer

PARTS = {
    "seeds": seeds.run,
    "themes": themes.run,
    "transfer": transfer.run,
    "shapes": shapes.run,
    "known": shapes.run_known,
    "labels": labels.run,
}

if __name__ == "__main__":
    main(__doc__, PARTS)
