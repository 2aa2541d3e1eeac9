"""Learning curves with prior knowledge, beside the simplest rivals."""

from ..report import main
from . import consistency, labels, mixtures, seeds, shapes, smoothing, themes, transfer

if __name__ == "__main__":
    parts = {
        "smoothing": smoothing.run,
        "consistency": consistency.run,
        "themes": themes.run,
        "seeds": seeds.run,
        "transfer": transfer.run,
        "wrong": transfer.run_wrong_prior,
        "ablation": transfer.run_ablation,
        "mixtures": mixtures.run,
        "shapes": shapes.run,
        "shape_times": shapes.run_times,
        "known": shapes.run_known,
        "labels": labels.run,
    }
    main(__doc__, parts)
