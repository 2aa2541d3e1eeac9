"""The ablation benchmark finds, changes and restores the package's constants."""

import numpy as np

from benchmarks.ablation.constants import tuned_constants
from benchmarks.ablation.heuristics import switches
from benchmarks.ablation.variants import Variant, names_used_by, scaled_constants
from rtdm_sklearn import RegularizedTensorLDA as LDA


def test_only_constants_under_a_tuned_comment_are_listed(tmp_path):
    source = "# Tuned on x.\nA = 1\nB, C = 2, 3\n# Fixed.\nD = 4\n# Tuned.\nE = 5\n\nF = 6\n"
    (tmp_path / "module.py").write_text(source, encoding="utf-8")
    assert [name for _, name in tuned_constants(tmp_path)] == ["A", "B", "C", "E"]


def test_every_change_names_something_that_exists():
    for variant in (*switches(), *scaled_constants()):
        names = {f"rtdm_sklearn.{target}" for target in variant.changes}
        assert variant.is_reached(names), variant.title


def test_a_change_reaches_the_modules_that_import_the_constant(counts):
    model = LDA(3, refine_iter=0)
    before = model.fit(counts).components_
    smoother = Variant("", {"_protocol.spaces:SMOOTHING": 5.0})
    with smoother.applied():
        assert model.fit(counts).topic_word_prior_ == 5.0
    assert np.array_equal(model.fit(counts).components_, before)

    used = names_used_by(lambda: model.fit(counts))
    assert smoother.is_reached(used)
    assert not Variant("", {"_models.lda.em:_MOMENTUM": 0}).is_reached(used)
