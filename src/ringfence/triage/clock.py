"""Times as an incident gives them: in words, and as the input's own column writes them."""

import re
from datetime import UTC, datetime

import polars as pl

from ringfence.data.times import are_plausible
from ringfence.network.traffic import ticks_of
from ringfence.rules.signature import Stretch

_SORTABLE = r"^\d{4}-\d\d-\d\d([T ])\d\d:\d\d:\d\d(?:\.\d+)?(Z|\+00:00)?$"


def stretch_of(times: pl.Series, start: float, end: float) -> Stretch | None:
    """From `start` to `end`, in whole seconds, for a column with such `times`; None if SQL could not compare them."""
    times = times.drop_nulls()
    if times.dtype.is_numeric():
        ticks = ticks_of(times)
        return Stretch(times.name, start, end, (int(start) * ticks, int(end) * ticks)) if ticks else None
    if isinstance(times.dtype, pl.Datetime):
        separator = " "
        is_utc = times.dtype.time_zone is not None
    elif times.dtype == pl.String and times.str.contains(_SORTABLE).all() and (found := re.match(_SORTABLE, times[0])):
        separator = found[1]
        is_utc = bool(found[2])
    else:
        return None
    # As text, +00:00 sorts before a fraction of a second, where Z would sort after it.
    layout = f"%Y-%m-%d{separator}%H:%M:%S{'+00:00' if is_utc else ''}"
    first, last = (datetime.fromtimestamp(seconds, UTC).strftime(layout) for seconds in (start, end))
    return Stretch(times.name, start, end, (first, last))


def as_date(seconds: float | None) -> datetime | None:
    """None for a clock that counts from something other than 1970."""
    if seconds is None or not are_plausible(pl.Series([seconds])).item():
        return None
    return datetime.fromtimestamp(seconds, UTC).replace(tzinfo=None)


def when(first: datetime | None, last: datetime | None) -> str:
    """
    >>> when(datetime(2024, 1, 31, 9, 5), datetime(2024, 1, 31, 11, 0)), when(*[datetime(2024, 1, 31)] * 2)
    ('on 2024-01-31 from 09:05 to 11:00', 'on 2024-01-31')
    """
    if first is None or last is None:
        return ""
    has_hours = any(time.hour or time.minute or time.second for time in (first, last))
    if first.date() != last.date():
        layout = "%Y-%m-%d %H:%M" if has_hours else "%Y-%m-%d"
        return f"from {first:{layout}} to {last:{layout}}"
    if not has_hours:
        return f"on {first:%Y-%m-%d}"
    start, end = f"{first:%H:%M}", f"{last:%H:%M}"
    return f"on {first:%Y-%m-%d} at {start}" if start == end else f"on {first:%Y-%m-%d} from {start} to {end}"


def length(seconds: float) -> str:
    """
    >>> length(2.5), length(61), length(3500), length(9000)
    ('2.5 s', '61 s', '58 minutes', '2.5 hours')
    """
    if seconds < 120:
        return f"{seconds:.2g} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} minutes" if seconds < 7200 else f"{seconds / 3600:.2g} hours"
