"""Results as pandas frames, under the index of the rows that they are about."""

from typing import Any

import numpy as np
import polars as pl

from ringfence.errors import InputError

_CURE = "Give the index of the frame that was checked, and filter or sort the results afterwards."


def to_pandas(results: pl.DataFrame | pl.Series | np.ndarray, index: Any) -> Any:
    """The `results` for the rows of a pandas frame, under that frame's `index`, so that they can be joined to it.

    A table gives a DataFrame, and one value a row gives a Series. A table with a column `row`, as `rules.explain`
    gives, may have any number of lines for each row.

    >>> import pandas as pd
    >>> loans = pd.DataFrame({"amount": [900, 70]}, index=["A7", "B2"])
    >>> loans.join(to_pandas(pl.DataFrame({"anomaly": [True, False]}), loans.index))
        amount  anomaly
    A7     900     True
    B2      70    False
    """
    import pandas as pd

    if not isinstance(index, pd.Index):
        raise InputError(
            f"index must be the index of a pandas frame, such as frame.index, not a {type(index).__name__}."
        )
    if not isinstance(results, pl.DataFrame):
        _require_same_length(results, index)
        return pl.Series(results).to_pandas().set_axis(index)
    if "row" not in results.columns:
        _require_same_length(results, index)
        return results.to_pandas().set_axis(index)
    rows = results["row"].to_numpy()
    if len(rows) and rows.max() >= len(index):
        raise InputError(f"The results name row {rows.max():,}, but the index has {len(index):,} rows. {_CURE}")
    return results.drop("row").to_pandas().set_axis(index[rows])


def _require_same_length(results: pl.DataFrame | pl.Series | np.ndarray, index: Any) -> None:
    if len(results) != len(index):
        raise InputError(f"There are results for {len(results):,} rows, but the index has {len(index):,}. {_CURE}")
