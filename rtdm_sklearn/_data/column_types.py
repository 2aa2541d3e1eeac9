"""Records a column's dtype as plain data, so that sampled or imputed cells get the same dtype."""

from __future__ import annotations

import datetime as dt
import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from .._utils.optional import require
from .tables import as_category, categories_of, is_missing

_DTYPE_KINDS = {"Date": "date", "Datetime": "datetime", "Duration": "duration", "Boolean": "other"}
# The first match wins, so datetime must come before date, of which it is a subclass.
_CELL_KINDS = {
    dt.datetime: "datetime",
    dt.date: "date",
    dt.timedelta: "duration",
    Decimal: "decimal",
    str: "text",
}
_DECIMAL_TEXT = re.compile(r"-?\d+(?:\.(\d+))?")
LIBRARIES = ("pandas", "polars", "pyarrow")
# Fixed: the number of cells inspected to infer a column's kind and its decimal places.
_N_EXAMPLES = 100


def kind_of_cells(cells: Any) -> tuple[str, int | None]:
    """The `ColumnType.kind` of non-missing cells, and the decimal places of any held as text."""
    kinds = {
        next((k for cls, k in _CELL_KINDS.items() if isinstance(c, cls)), "other") for c in cells
    }
    if (kind := kinds.pop() if len(kinds) == 1 else "other") not in ("decimal", "text"):
        return kind, None
    numbers = [match for cell in cells if (match := _DECIMAL_TEXT.fullmatch(str(cell).strip()))]
    return kind, max((len(match[1] or "") for match in numbers), default=None)


def _narwhals_dtype(name: str) -> Any:
    """The narwhals dtype of this name. It may come from a saved file, so refuse any non-dtype."""
    if not (isinstance(found := getattr(nw, name), type) and issubclass(found, nw.dtypes.DType)):
        raise ValueError(f"The model is damaged: {name!r} is no column type. Fit it again.")
    return found


def _is_ordered(series: nw.Series[Any]) -> bool:
    """Whether the categories of a categorical series have an order."""
    if not series.implementation.is_pandas():
        return nw.is_ordered_categorical(series)
    dtype = series.to_native().dtype
    return bool(getattr(dtype, "pyarrow_dtype", dtype).ordered)


class ColumnType(NamedTuple):
    """The type of one column. It is saved as a tuple, so the fields' order must not change."""

    # One of "integer", "float", "decimal", "text", "date", "datetime", "duration" and "other".
    kind: str
    places: int | None = None  # the decimal places of numbers that are held as decimals or text
    dtype: str = "object"  # the dtype's name: pandas's own, or narwhals's for other libraries
    time_unit: str | None = None
    time_zone: str | None = None
    categories: list[Any] | None = None
    is_ordered: bool = False

    @classmethod
    def of(cls, series: Any) -> ColumnType:
        dtype, is_pandas = series.dtype, series.implementation.is_pandas()
        name, categories = type(dtype).__name__, categories_of(series)
        if dtype.is_integer() or dtype.is_float():
            found: tuple[str, int | None] = "integer" if dtype.is_integer() else "float", None
        elif name in _DTYPE_KINDS:
            found = _DTYPE_KINDS[name], None
        else:
            rows = np.flatnonzero(~series.is_null().to_numpy())[:_N_EXAMPLES].tolist()
            cells = [series[row] for row in rows]
            found = kind_of_cells([cell for cell in cells if as_category(cell) is not None])
        if categories is not None:
            is_plain = all(isinstance(each, str | int | float) for each in categories)
            categories = categories if is_plain else [*map(as_category, categories)]
        return cls(
            *found,
            str(series.to_native().dtype) if is_pandas else name,
            getattr(dtype, "time_unit", None),
            getattr(dtype, "time_zone", None),
            categories,
            categories is not None and _is_ordered(series),
        )

    def cell(self, value: Any) -> Any:
        """Convert a model's category or number to this type. Durations are given in seconds."""
        if is_missing(value):
            return None
        is_number = isinstance(value, int | float) and not isinstance(value, bool)
        if self.kind in ("date", "datetime") and isinstance(value, str):
            timestamp = np.datetime64(value.replace(" ", "T"), "us").item()
            return timestamp.date() if self.kind == "date" else timestamp
        if self.kind in ("decimal", "text"):
            has_places = self.places is not None and _DECIMAL_TEXT.fullmatch(str(value))
            text = f"{Decimal(str(value)):.{self.places}f}" if has_places else str(value)
            return Decimal(text) if self.kind == "decimal" else text
        if is_number and self.kind == "duration":
            return dt.timedelta(seconds=value)
        return round(value) if is_number and self.kind == "integer" else value

    def series(self, name: str, values: Sequence[Any], library: Any) -> Any:
        """A new column of this type, in the data frame library named by ``library``."""
        known = {str(as_category(each)): each for each in self.categories or ()}
        cells = [known.get(str(value), self.cell(value)) for value in values]
        if library == "pandas":
            return self._pandas_series(name, cells)
        series = nw.new_series(name, cells, backend=library)
        if self.time_zone:
            series = series.dt.replace_time_zone(self.time_zone)
        if self.time_unit:
            zone = [self.time_zone] * (self.kind == "datetime")
            return series.cast(_narwhals_dtype(self.dtype)(self.time_unit, *zone))
        if self.dtype == "Enum":
            return series.cast(nw.Enum(self.categories or ()))
        if self.dtype == "Categorical" and library == "pyarrow":
            # A cast gives unsigned codes, which older pyarrow cannot convert to pandas.
            return nw.from_native(series.to_native().dictionary_encode(), series_only=True)
        is_simple = self.kind in ("integer", "float") or self.dtype == "Categorical"
        return series.cast(_narwhals_dtype(self.dtype)) if is_simple else series

    def _pandas_series(self, name: str, cells: list[Any]) -> Any:
        pandas = require("pandas", "pandas", "Sampling from a model of a pandas frame")
        series = pandas.Series(cells, name=name, dtype=object)
        if self.categories is not None:
            new = [c for c in dict.fromkeys(cells) if c is not None and c not in self.categories]
            return series.astype(pandas.CategoricalDtype(self.categories + new, self.is_ordered))
        if self.time_zone:
            series = localized(series, self.time_zone)
        # pandas cannot parse the name of a pyarrow decimal dtype, so decimals stay as objects.
        return series if self.kind == "decimal" else series.astype(self.dtype)


def localized(series: Any, time_zone: str) -> Any:
    """Attach a zone to a pandas series of local times. An ambiguous time takes the earlier one."""
    first = np.ones(len(series), bool)
    return series.astype("datetime64[us]").dt.tz_localize(time_zone, first, "shift_forward")


def new_table(columns: dict[str, Any], types: dict[str, ColumnType], library: Any) -> Any:
    found = {name: types[name].series(name, values, library) for name, values in columns.items()}
    if library == "pandas":
        return require("pandas", "pandas", "Sampling a pandas frame").DataFrame(found)
    return nw.from_dict(found).to_native()
