"""Learning curves with prior knowledge, beside the simplest rivals."""

from ..report import main
from . import mixtures, seeds, transfer

if __name__ == "__main__":
    parts = {"seeds": seeds.run, "transfer": transfer.run, "wrong": transfer.run_wrong_prior}
    main(__doc__, parts | {"mixtures": mixtures.run})
