"""
Tutorial: from raw texts to a report
====================================

This page takes one real corpus all the way to a finding. The corpus is the manual of SciPy, which
is installed with this package, so nothing is downloaded. Each document describes one function. We
ask what the manual talks about, and how its parts differ.

For a table of your own, the short way is::

    model = TextTopicModel().fit(table["text"])
    write_report(model, table["text"], "report.html", metadata=table[["year", "party"]])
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

from rtdm_sklearn import TextTopicModel, edit, inspection, plot, write_report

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
# Two lines
# ---------
# This is all that it takes. The model chooses its vocabulary and its number of topics, and the
# report is one file to read or print. The rest of this page does the same work step by step.

path = Path(mkdtemp()) / "scipy.html"

model = TextTopicModel().fit(texts)
write_report(model, texts, path, metadata=manual[["part"]])

# %%
# How many topics?
# ----------------
# The default finds the main themes. Likelihood nearly always asks for more. Stability tells when
# they turn into accidents.

print(f"The default chose {model.n_components_} topics.")
plot.NComponentsDisplay.from_estimator(model, texts, [4, 8, 16], n_resamples=5, random_state=0)

# %%
# Read and edit
# -------------
# Each topic is named by its best words.

model.set_params(model__n_components=8).fit(texts)
plot.TopicsDisplay.from_estimator(model, n_words=8)

# %%
# Topics that are alike, or occur together, are the ones to merge. `~rtdm_sklearn.edit` can also
# rename, split, drop and add topics.

pair = pd.DataFrame(inspection.related_topics(model, texts)).iloc[0]
model = edit(model, texts, merge=[[pair["topic"], pair["other"]]])
print(f"Merged: {pair['name']}; and {pair['other_name']}")
pd.DataFrame(inspection.document_table(model, texts)).sample(5, random_state=0)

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
# The report again
# ----------------
# It takes the edited model, and the refits that we have already.

write_report(model, texts, path, metadata=covariates, resamples=resamples, title="SciPy's manual")
print(f"{path.name}: {path.stat().st_size // 1000} kB")
