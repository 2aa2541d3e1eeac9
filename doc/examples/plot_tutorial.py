"""
Tutorial: from raw texts to a report
====================================

This page takes one real corpus all the way to a finding. The corpus is the manual of SciPy, which
is installed with this package, so nothing is downloaded. Each document describes one function. We
ask what the manual talks about, and how its parts differ.
"""

# %%
# The texts
# ---------
# We keep the prose of each entry, and note which part of SciPy it belongs to.

import inspect
from importlib import import_module
from pathlib import Path
from tempfile import mkdtemp

import pandas as pd
from sklearn.feature_extraction.text import CountVectorizer

from rtdm_sklearn import RegularizedTensorLDA, TextTopicModel, edit, inspection, plot, write_report

entries = []
for part in ("linalg", "ndimage", "optimize", "signal", "special", "stats"):
    module = import_module(f"scipy.{part}")
    for name in module.__all__:
        text = inspect.getdoc(getattr(module, name)) or ""
        entries.append((f"{part}.{name}", text.split("Examples\n")[0], part))
manual = pd.DataFrame(entries, columns=["function", "text", "part"]).set_index("function")
manual = manual[~manual["text"].str.contains("inherits from it")]  # boilerplate, many times over
texts = manual["text"]

# %%
# How many topics?
# ----------------
# Likelihood nearly always asks for more topics. Stability tells when they turn into accidents.

letters = r"\b[^\W\d_]{3,}\b"
words = CountVectorizer(stop_words="english", token_pattern=letters, min_df=8, max_df=0.25)
model = TextTopicModel(words, RegularizedTensorLDA())
plot.NComponentsDisplay.from_estimator(model, texts, [4, 8, 16], n_resamples=5, random_state=0)

# %%
# Fit, read and edit
# ------------------

model.set_params(model__n_components=8).fit(texts)
pd.DataFrame(inspection.topic_summary(model, texts, 6))[["topic", "prevalence", "words"]]

# %%
# You would now name the topics by reading them. So that this page works with any release of SciPy,
# it names each by its two most telling words. `~rtdm_sklearn.edit` can also merge, split, drop and
# add topics.

telling = pd.DataFrame(inspection.top_words(model, 2, relevance=0.6))
model = edit(model, texts, rename=telling.groupby("topic")["word"].agg(", ".join).to_dict())
plot.TopicsDisplay.from_estimator(model, n_words=8, relevance=0.6)

# %%
# Which topics are firm?
# ----------------------
# One set of refits serves every interval below. Use 100 or more for a paper.

resamples = inspection.bootstrap(model, texts, n_resamples=20, random_state=0)
pd.DataFrame(resamples.summary()).round(2)

# %%
# Do the parts differ?
# --------------------

shares = plot.GroupSharesDisplay.from_estimator(model, texts, manual["part"], resamples=resamples)

# %%
# A regression compares each part with the first, and can hold other things fixed: here, whether an
# entry cites the literature.

covariates = manual[["part"]].assign(cites=texts.str.contains("References"))
plot.EffectsDisplay.from_estimator(model, texts, covariates, resamples=resamples)

# %%
# The report
# ----------
# One file holds all of this, with excerpts of each topic's top documents.

path = Path(mkdtemp()) / "scipy.html"
write_report(model, texts, path, metadata=covariates, resamples=resamples, title="SciPy's manual")
print(f"{path.name}: {path.stat().st_size // 1000} kB")
