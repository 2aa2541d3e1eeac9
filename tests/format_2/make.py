"""How the files here were made. Once format 2 is released, never run it again."""

from pathlib import Path

import numpy as np

from rtdm_sklearn import RegularizedTensorGMM, save
from rtdm_sklearn.regularizers import Transfer
from tests.format_1.make import examples

if __name__ == "__main__":
    models, expected = examples(), {}
    earlier, points = models["mixture"]
    later = RegularizedTensorGMM(2, regularizer=Transfer(earlier), random_state=0)
    models["transfer"] = later.fit(earlier.sample(300)[0]), points
    for name, (model, X) in models.items():
        save(model, Path(__file__).with_name(f"{name}.rtdm"))
        expected |= {f"{name}_X": X, f"{name}_components": model.components_}
        expected |= {f"{name}_shares": model.transform(X), f"{name}_scores": model.score_samples(X)}
    np.savez_compressed(Path(__file__).with_name("expected.npz"), **expected)
