"""Command-line options, and the tables and figures that the manual includes."""

from __future__ import annotations

import argparse
import csv
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple, TypeVar

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.parallel import Parallel, delayed
from threadpoolctl import threadpool_limits

from rtdm_sklearn.exceptions import RTDMWarning

T = TypeVar("T")
Row = dict[str, Any]


class Report(NamedTuple):
    data: Path
    out: Path
    jobs: int

    def table(self, name: str, rows: Sequence[Row], keep: bool = True) -> None:
        """Print ``rows``, and if ``keep``, write them to ``results/NAME.csv``."""
        cells = [list(rows[0]), *([str(cell) for cell in row.values()] for row in rows)]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        print(
            f"\n{name}",
            *("  ".join(map(str.ljust, r, widths)) for r in cells),
            sep="\n",
            flush=True,
        )
        if not keep:
            return
        (self.out / "results").mkdir(parents=True, exist_ok=True)
        with (self.out / "results" / f"{name}.csv").open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows(cells)

    def figure(self, name: str, figure: Any) -> None:
        (self.out / "figures").mkdir(parents=True, exist_ok=True)
        figure.savefig(self.out / "figures" / f"{name}.png", dpi=90, metadata={"Software": None})

    def each(self, function: Callable[..., T], cases: Iterable[tuple[Any, ...]]) -> list[T]:
        """``function(*case)`` for each case, in ``jobs`` processes."""
        return Parallel(self.jobs)(delayed(function)(*case) for case in cases)


def committed_table(name: str) -> list[Row]:
    """The rows of the manual's table ``results/NAME.csv``."""
    path = Path(__file__).parents[1] / "doc" / "results" / f"{name}.csv"
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def main(description: str | None, parts: Mapping[str, Callable[[Report], None]]) -> None:
    """Run the ``parts`` named on the command line, or all of them, at one thread."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder of public data sets")
    parser.add_argument("--only", nargs="+", choices=list(parts), default=list(parts))
    parser.add_argument("--out", type=Path, default=Path("doc"), help="default: doc")
    parser.add_argument("--jobs", type=int, default=-1, help="processes, for untimed parts")
    options = parser.parse_args()
    if not options.data.is_dir():
        parser.error(f"{options.data} is not a folder; doc/benchmarks.rst describes the layout")
    ignore_fit_warnings()
    with threadpool_limits(1):
        for name in options.only:
            parts[name](Report(options.data, options.out, options.jobs))


def ignore_fit_warnings() -> None:
    """Tiny samples and extreme settings are the point here."""
    for category in (RTDMWarning, ConvergenceWarning):
        warnings.simplefilter("ignore", category)


def panels(count: int, n_rows: int = 1) -> tuple[Any, Any]:
    from matplotlib.figure import Figure

    n_columns = -(-count // n_rows)
    figure = Figure((3.9 * n_columns, 3.3 * n_rows), layout="constrained")
    return figure, figure.subplots(n_rows, n_columns, squeeze=False).ravel()


def band(ax: Any, x: Sequence[float], values: Any, label: str | None, **style: Any) -> None:
    """The median over the first axis of ``values``, with its quartiles shaded."""
    low, middle, high = np.percentile(values, [25, 50, 75], axis=0)
    (line,) = ax.plot(x, middle, label=label, **{"marker": "o", "markersize": 3} | style)
    ax.fill_between(x, low, high, color=line.get_color(), alpha=0.15, linewidth=0)


def ticks_at(ax: Any, x: Sequence[float], **style: Any) -> None:
    """Mark the measured ``x`` alone: a short log axis crowds its own labels."""
    ax.set_xticks(x, [f"{value:g}" for value in x], **style)
    ax.tick_params(axis="x", which="minor", bottom=False, labelbottom=False)


def spread(values: Any, digits: int = 3) -> str:
    low, middle, high = np.percentile(values, [25, 50, 75])
    return f"{middle:.{digits}f} ({low:.{digits}f} to {high:.{digits}f})"


def extent(values: Any, form: str) -> str:
    """The median, and the range if there are several."""
    whole = f" ({min(values):{form}} to {max(values):{form}})" * (len(values) > 1)
    return f"{np.median(values):{form}}{whole}"


def timed(function: Callable[[], T], repeats: int = 1) -> tuple[T, float]:
    """The result, and the median seconds."""
    seconds = []
    for _ in range(repeats):
        start = perf_counter()
        result = function()
        seconds.append(perf_counter() - start)
    return result, float(np.median(seconds))
