"""What a column holds, going by its values as well as its name. A column with no name is known by its values alone."""

import re

import numpy as np
import polars as pl

from ringfence.data import names
from ringfence.data.numbers import are_codes
from ringfence.data.times import holds_compact_dates, holds_dates, holds_epochs

# With fewer rows, a column may be sorted, or differ in every row, by chance.
ENOUGH_ROWS = 30
HIGHEST_PORT = 65_535

_NETWORK_ADDRESS = r"\d{1,3}(\.\d{1,3}){3}(:\d+)?|[0-9a-f:]*::[0-9a-f:.]*|([0-9a-f]{1,4}:){7}[0-9a-f]{1,4}"
_OTHER_ADDRESS = r"([0-9a-f]{2}[:-]){5}[0-9a-f]{2}|[^@\s]+@[^@\s]+\.\w+"
_TIME_OF_DAY = r"^\d{1,2}:\d{2}(:\d{2})?([.,]\d+)?( ?[AaPp][Mm])?$"
_NAMED_AS_COUNTER = r"(?i)counter|(?<![a-z])seq|sequence|uptime|cumul|running|elapsed|so.?far"
_NAMED_AS_MOMENT = r"(?i)time|seen|start|end|first|last|created"
_MOST_ACCOUNTS = 100  # With more, a column says who it was and not what kind of thing happened.
_MOST_LABELS = 100
_LEAST_NAME = 10_000  # No date, time or code is written as a smaller number.


def role_of(column: pl.Series) -> str | None:
    """One of "time", "elapsed", "counter", "address", "source port", "label", "id" and "tag"; or None for a measure.

    A *tag* is a category that may be written in digits, such as a postcode. The rows should be in their file's order.

    >>> role_of(pl.Series("posted", [20240130, 20240131])), role_of(pl.Series("zip", [60061, 38118]))
    ('time', 'tag')
    """
    if column.dtype in (pl.Categorical, pl.Enum):
        column = column.cast(pl.String)
    values = present(column)
    if values.is_empty() or column.dtype.is_nested():
        return None
    if column.dtype == pl.Time or holds_dates(values):
        return "time"
    if is_named_as_label(column):
        return "label"
    if role := _by_name(values):
        return role
    return _by_text(values) if values.dtype == pl.String else _by_numbers(values)


def present(column: pl.Series) -> pl.Series:
    """The values that are not missing."""
    return column.drop_nulls().drop_nans() if column.dtype.is_float() else column.drop_nulls()


def is_named_as_label(column: pl.Series) -> bool:
    """A well-known name, on few values: a `target` of 400 temperatures, or a `flow_label`, is no verdict."""
    return names.role(column.name) == "label" and not column.dtype.is_nested() and column.n_unique() <= _MOST_LABELS


def holds_ip_addresses(column: pl.Series) -> bool:
    return column.dtype in (pl.String, pl.Categorical) and _mostly(column, _NETWORK_ADDRESS)


def is_whole(values: pl.Series) -> bool:
    return values.dtype.is_integer() or (values.dtype.is_float() and (values == values.round()).all())


def is_sorted_measure(column: pl.Series) -> bool:
    """Whether the table was sorted by this column, so that the order of its rows is not that of time."""
    values = present(column)
    if not (values.dtype.is_numeric() and _is_sorted(values)):
        return False
    return values.n_unique() >= 3 and not _counts_evenly(values)


def _by_name(values: pl.Series) -> str | None:
    """A name counts only where the values agree with it: `has_ip` is no address, and a measurement no id."""
    role = names.role(values.name)
    if role in (None, "source port"):
        return role
    is_text = values.dtype == pl.String
    if values.dtype == pl.Boolean or (values.dtype.is_numeric() and _as_floats(values).is_in([-1.0, 0.0, 1.0]).all()):
        return None
    if role == "time":
        return role
    if role == "clock" and values.dtype.is_numeric() and _is_clock(_as_floats(values)):
        return "time" if holds_epochs(values) else "elapsed"
    if not (is_text or is_whole(values)):
        return None
    # A number is an address if it is as large as one. Some logs give the small number of a network in its place,
    # so a name with a side, such as `src_ip`, is enough too. `bytes_per_ip` is neither.
    if role == "address" and (is_text or names.side(values.name) or (_as_floats(values).abs() >= 1 << 24).any()):
        return role
    if role in ("id", "tag"):
        return role
    if role == "account" or (role == "party" and are_codes(values, shortest=4, may_be_round=True)):
        return _id_or_tag(values)
    return None


def _is_clock(values: pl.Series) -> bool:
    """A column called `time` is a duration if most values are small and a few large; a clock ticks evenly.

    Rows may have been shuffled, so their order is only one of the signs.
    """
    if values.n_unique() < min(len(values) / 2, 10):
        return False
    return _is_evenly_spread(values) or (values >= 1e8).all() or _share_one_way(values) > 0.95


def _by_text(values: pl.Series) -> str | None:
    if _mostly(values, f"{_NETWORK_ADDRESS}|{_OTHER_ADDRESS}"):
        return "address"
    sample = _sample(values)
    if sample.str.contains(_TIME_OF_DAY).all() or holds_compact_dates(sample):
        return "time"
    if len(values) < ENOUGH_ROWS:
        return None
    if are_codes(sample) and not names.is_measure(values.name):
        return _id_or_tag(values)
    is_mostly_digits = sample.cast(pl.Float64, strict=False).count() * 2 > len(sample)
    is_padded_or_long = sample.str.contains(r"^0\d|^\d{16}").any()
    if is_mostly_digits and not is_padded_or_long:
        return None
    return "id" if values.n_unique() > 0.9 * len(values) else None


def _by_numbers(values: pl.Series) -> str | None:
    if not values.dtype.is_numeric():
        return None
    if _as_floats(values).to_numpy().max() < _LEAST_NAME:  # Most columns end here, which spares them the slower tests.
        return "counter" if len(values) >= ENOUGH_ROWS and _is_counter(values) else None
    is_measure = names.is_measure(values.name)
    if not is_measure and holds_compact_dates(values):
        return "time"
    if len(values) < ENOUGH_ROWS:
        return None
    if holds_epochs(values):
        is_named_as_moment = re.search(_NAMED_AS_MOMENT, values.name)
        if is_named_as_moment or (not is_measure and _behaves_as_clock(values)):
            return "time"
    if _is_counter(values):
        return "counter"
    if not is_measure and names.role(values.name) != "port" and are_codes(values) and _names_things(values):
        return _id_or_tag(values)
    return None


def _behaves_as_clock(epochs: pl.Series) -> bool:
    """Whether numbers of the size of today's times also behave like them, as the size of a disk does not."""
    values = _as_floats(epochs)
    if values.n_unique() <= 10:
        return values.n_unique() > 1 and _is_sorted(values)
    if _share_one_way(values) > 0.8:
        return True
    lower, upper = np.quantile(values, [0.25, 0.75])
    is_within_months = upper - lower < 0.005 * upper
    is_within_years = upper - lower < 0.1 * upper
    return bool(is_within_months or (is_within_years and _is_evenly_spread(values)))


def _is_counter(values: pl.Series) -> bool:
    """Whether the values count up or down. Being sorted is not enough, as a table may be sorted by a feature."""
    if not _is_sorted(values):
        return False
    moves_often = values.n_unique() * 2 > len(values)
    return moves_often and (bool(re.search(_NAMED_AS_COUNTER, values.name)) or _counts_evenly(values))


def _counts_evenly(ordered: pl.Series) -> bool:
    """A sorted measure has tails, so its first or last few rows cover much of its range. A counter's do not."""
    few = max(1, len(ordered) // 50)
    values = _as_floats(ordered).to_numpy()
    ends = max(abs(values[few] - values[0]), abs(values[-1] - values[-1 - few]))
    return bool(ends < 0.08 * abs(values[-1] - values[0]))


def _names_things(values: pl.Series) -> bool:
    """Whether whole numbers of one length name things, as postcodes do.

    Amounts seldom recur. Where they do, neighbouring amounts are about equally common, which is not so for names.
    """
    counts = values.alias("value").value_counts().sort("value")["count"].to_numpy().astype(float)
    if len(counts) * 2 > len(values):
        return bool((values >= 1e12).all())  # as long as a card's number, and longer than any amount
    if len(counts) < 10 or not (counts[1:].std() and counts[:-1].std()):
        return len(counts) >= 3
    return bool(np.corrcoef(counts[1:], counts[:-1])[0, 1] < 0.3 and np.median(counts) > 2)


def _id_or_tag(values: pl.Series) -> str:
    return "id" if values.n_unique() > _MOST_ACCOUNTS else "tag"


def _is_sorted(values: pl.Series) -> bool:
    return values.is_sorted() or values.is_sorted(descending=True)


def _share_one_way(values: pl.Series) -> float:
    """Of the steps that change the value, the share that go the commoner way."""
    steps = np.diff(values.to_numpy())
    rising = int((steps > 0).sum())
    falling = int((steps < 0).sum())
    return max(rising, falling) / max(rising + falling, 1)


def _is_evenly_spread(values: pl.Series) -> bool:
    low, lower, middle, upper, high = np.quantile(values, [0, 0.25, 0.5, 0.75, 1], method="nearest")
    return bool(upper - lower > 0.35 * (high - low) and 0.25 < (middle - low) / (high - low) < 0.75)


def _mostly(text: pl.Series, pattern: str) -> bool:
    sample = _sample(text.drop_nulls()).cast(pl.String)
    return sample.str.contains(f"(?i)^({pattern})$").sum() * 2 > len(sample)


def _sample(values: pl.Series) -> pl.Series:
    return values.gather_every(len(values) // 1000 + 1)


def _as_floats(values: pl.Series) -> pl.Series:
    return values.cast(pl.Float64)
