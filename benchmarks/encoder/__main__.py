"""Topics with a pretrained encoder, against BERTopic and k-means on the same vectors."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from ..report import Report, ignore_fit_warnings, main
from . import measures
from .measures import Scores
from .texts import Setting, draw, pool

_TUNED_ON = "bbc_news", "20newsgroups", "cohen_all", "stackoverflow"
_N_DRAWS = 3
_COLUMNS = {
    "NMI": "ours nmi",
    "new texts": "ours new",
    "no encoder": "plain nmi",
    "BERTopic": "default nmi",
    "BERTopic, k-means": "tuned nmi",
    "k-means": "k-means nmi",
}
_OTHERS = {
    "Held-out nats a token, above the fit without an encoder": ("ours nats", "plain nats"),
    "Coherence, above BERTopic's default": ("ours coherence", "default coherence"),
    "Coherence, above BERTopic with k-means": ("ours coherence", "tuned coherence"),
    "Share of the top words that are distinct": ("ours distinct", ""),
    "Accuracy of Descriptions": ("described ours", ""),
    "The same, above the nearest description by cosine": ("described ours", "described cosine"),
    "Shuffled vectors: NMI, above the fit without an encoder": ("shuffled nmi", "plain nmi"),
    "Shuffled vectors: nats a token, above the same": ("shuffled nats", "plain nats"),
    "Seconds": ("ours seconds", ""),
    "Seconds of BERTopic with k-means": ("tuned seconds", ""),
}


def _scores(data: Path, setting: Setting, seed: int) -> Scores:
    drawn = draw(data, setting, seed)
    found = {
        "ours": measures.ours(drawn, drawn.encode),
        "plain": measures.ours(drawn, None),
        "shuffled": measures.shuffled(drawn),
        "described": measures.described(drawn),
        "k-means": measures.k_means(drawn),
        "default": measures.bertopic(drawn, with_k_means=False),
        "tuned": measures.bertopic(drawn, with_k_means=True),
    }
    return {f"{name} {key}": value for name, own in found.items() for key, value in own.items()}


def _mean(found: list[Scores], key: str, minus: str = "") -> str:
    values = [own.get(key, np.nan) - (own.get(minus, np.nan) if minus else 0) for own in found]
    return f"{np.nanmean(values):.3f}"


def _of_setting(data: Path, setting: Setting) -> list[Scores]:
    ignore_fit_warnings()
    measures.warm_up(data)
    return [_scores(data, setting, seed) for seed in range(_N_DRAWS)]


def quality(report: Report) -> None:
    cases = [Setting(name, "whole", n) for name in (*_TUNED_ON, "banking77") for n in (300, 2000)]
    for corpus, length, _ in cases:
        pool(report.data, corpus, length)
    found = dict(
        zip(cases, report.each(_of_setting, ((report.data, s) for s in cases)), strict=True)
    )

    def drawn(corpora: tuple[str, ...], *sizes: int) -> list[Scores]:
        kept = [s for s in cases if s.corpus in corpora and s.n_texts in sizes]
        return [scores for setting in kept for scores in found[setting]]

    groups = {f"{s.corpus}, {s.n_texts}": found[s] for s in cases}
    groups["mean, without banking77"] = drawn(_TUNED_ON, 300, 2000)
    rows = [
        {"texts": name} | {title: _mean(own, key) for title, key in _COLUMNS.items()}
        for name, own in groups.items()
    ]
    report.table("encoder", rows)
    groups = {f"{size} texts": drawn(_TUNED_ON, size) for size in (300, 2000)}
    groups |= {f"banking77, {size}": drawn(("banking77",), size) for size in (300, 2000)}
    rows = [
        {"measure": title} | {name: _mean(own, *keys) for name, own in groups.items()}
        for title, keys in _OTHERS.items()
    ]
    report.table("encoder_measures", rows)


PARTS = {"quality": quality}

if __name__ == "__main__":
    main(__doc__, PARTS)
