"""Dates and times as people and programs write them."""

import re

import polars as pl

from ringfence.data.names import role
from ringfence.data.numbers import MISSING
from ringfence.errors import InputError

HOUR, DAY = 3600, 86_400  # seconds

DATE = (
    r"(?i)^\s*([a-z]{3,9},? )?"
    r"(\d{4}[-/.]\d{1,2}[-/.]\d{1,2}|\d{1,2}[-/.]\d{1,2}[-/.](\d{4}|\d{2})"
    r"|\d{1,2}[- /][a-z]{3,9}[- /,]+(\d{4}|\d{2})|[a-z]{3,9} \d{1,2},? \d{4})"
    r"((?:[T_:]|,? +)\d{1,2}:\d{2}(:\d{2}([.,]\d+)?)? ?([ap]m)? ?(z|utc|gmt|[+-]\d{2}(:?\d{2})?)?)?\s*$"
)
# The groups a, b and c are the three parts of a date, in the order in which they are written.
_PARTS = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?<a>\d+|[a-z]+)(?<mark>[-/. ])(?<b>\d+|[a-z]+)[-/., ]+(?<c>\d+)"
    r"(?:[t_:, ]+(?<hour>\d+):(?<minute>\d+)(?::(?<second>\d+(?:[.,]\d+)?))? ?(?<half>[ap]m)? ?"
    r"(?:z|utc|gmt|(?<sign>[+-])(?<hours>\d\d):?(?<minutes>\d\d)?)?)?$"
)
_COMPACT = r"^((?:19|20)\d\d)(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(?:[tT _]?([01]\d|2[0-3])([0-5]\d)([0-5]\d)[zZ]?)?$"
_COMPACT_MONTH = r"^(19|20)\d\d(0[1-9]|1[0-2])$"
# Polars reads these many times faster than `_PARTS` does, and programs write little else.
_ISO_FORMATS = ("%Y-%m-%dT%H:%M:%S%.f%#z", "%Y-%m-%d %H:%M:%S%.f%#z", "%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%d %H:%M:%S%.f")
_PLAUSIBLE_EPOCHS = (6e8, 4e9)  # in seconds: the years 1989 to 2096
_SPREADSHEET_DAYS = (18_264, 73_051)  # Spreadsheets count days. These are the years 1950 to 2099.
_SPREADSHEET_1970 = 25_569  # the day number of 1 January 1970
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]


def holds_dates(column: pl.Series) -> bool:
    """Whether most of a column is dates, in whatever order of day and month."""
    if column.dtype != pl.String:
        return column.dtype in (pl.Date, pl.Datetime) or _holds_day_numbers(column)
    sample = column.drop_nulls().head(1000)
    return sample.str.contains(DATE).sum() * 2 > len(sample)


def holds_compact_dates(values: pl.Series) -> bool:
    """Whether all the values, of which none is missing, are written as `20240131`, `20240131103000` or `202401`."""
    for some in values.head(20), values:  # most columns fail at once
        text = _as_text(some)
        if not (text.str.contains(_COMPACT).all() or text.str.contains(_COMPACT_MONTH).all()):
            return False
    return True


def holds_epochs(numbers: pl.Series) -> bool:
    """Whether most numbers could be times since 1970. Some logs drop digits from a few of theirs."""
    return are_plausible(_epoch_seconds(numbers)).sum() > 0.75 * len(numbers)


def are_plausible(seconds: pl.Series) -> pl.Series:
    """Which of these seconds since 1970 lie in a year that logs are written in."""
    return seconds.is_between(*_PLAUSIBLE_EPOCHS)


def parse_times(column: pl.Series) -> pl.Series | None:
    """A column of dates as datetimes, in UTC where they have an offset; None if it holds something else.

    If both day-first and month-first fit, the one that makes the times evenly spaced is taken; failing that, it is an
    `InputError`.

    >>> parse_times(pl.Series(["31/01/2024 1:30 PM", "01/02/2024"])).dt.to_string("%F %R").to_list()
    ['2024-01-31 13:30', '2024-02-01 00:00']
    """
    if not holds_dates(column):
        return None
    if column.dtype.is_numeric():
        return _from_day_numbers(column)
    if column.dtype != pl.String:
        return column.cast(pl.Datetime("us"))
    readings = sorted(_with_day_numbers(_readings(column), column), key=lambda times: times.null_count())
    times = readings[0]
    given = ~column.str.strip_chars().str.to_lowercase().is_in(MISSING).fill_null(True)
    if (wrong := given & times.is_null()).any():
        row = wrong.arg_true()[0]
        raise InputError(
            f"Column {column.name!r} holds dates, but data row {row + 1} has {column[row][:60]!r}. Correct that cell."
        )
    if readings[-1].null_count() == times.null_count() and not times.equals(readings[-1]):
        times = _day_or_month_first(column, readings)
    return times.alias(column.name)


def to_seconds(column: pl.Series, *, cell_by_cell: bool = False) -> pl.Series:
    """Seconds since 1970, from dates in any spelling or from a count in any unit. A cell that is neither is missing.

    This is for ordering rows, and never refuses. Where the day or the month could come first, the reading that spans
    less time is taken. With `cell_by_cell` the day is, wherever it can be, so that no cell depends on the others.

    >>> to_seconds(pl.Series(["1 Jan 1970 00:01:07", "19700102", "1700000000500", "soon"])).to_list()
    [67.0, 86400.0, 1700000000.5, None]
    """
    if column.dtype in (pl.Date, pl.Datetime):
        return column.dt.epoch("us") / 1e6
    # A few of a clock's seconds may look like days, so cell by cell only the word "date" says that they are.
    is_dated = not cell_by_cell or bool(re.search("(?i)date", column.name))
    if is_dated and _holds_day_numbers(column):
        return _from_day_numbers(column).dt.epoch("us") / 1e6
    if column.dtype.is_numeric() and not holds_compact_dates(column.drop_nulls()):
        return _epoch_seconds(column)
    text = _as_text(column).str.strip_chars()
    counts = _epoch_seconds(text.cast(pl.Float64, strict=False))
    if counts.null_count() == text.null_count() and not text.str.contains(_COMPACT).any():
        return counts
    readings = _with_day_numbers(_readings(text), text) if is_dated else _readings(text)
    readings = [times.dt.epoch("us") / 1e6 for times in readings]
    if not cell_by_cell:
        likeliest = min(readings, key=lambda times: (times.null_count(), times.std() or 0.0))
        readings = [likeliest]
    return pl.select(pl.coalesce(*readings, counts)).to_series()


def parse_day_numbers(column: pl.Series) -> pl.Series | None:
    """Numbers as the days that a spreadsheet counts, whatever the column's name; None if they cannot all be."""
    return _from_day_numbers(column) if _could_be_day_numbers(column) else None


def _holds_day_numbers(column: pl.Series) -> bool:
    """Whether a column is named for dates, and holds them as a spreadsheet does whose cells have lost their format."""
    return role(column.name) == "time" and _could_be_day_numbers(column)


def _could_be_day_numbers(column: pl.Series) -> bool:
    if not column.dtype.is_numeric():
        return False
    days = column.cast(pl.Float64).drop_nulls().drop_nans()
    return not days.is_empty() and days.is_between(*_SPREADSHEET_DAYS).all()


def _from_day_numbers(column: pl.Series) -> pl.Series:
    """The times that a spreadsheet's day numbers stand for. Other cells are missing."""
    days = pl.lit(column.cast(pl.Float64, strict=False))
    milliseconds = ((days - _SPREADSHEET_1970) * (1000 * DAY)).round().cast(pl.Int64, strict=False)
    times = pl.when(days.is_between(*_SPREADSHEET_DAYS)).then(milliseconds).cast(pl.Datetime("ms"))
    return pl.select(times.cast(pl.Datetime("us"))).to_series().alias(column.name)


def _with_day_numbers(readings: list[pl.Series], text: pl.Series) -> list[pl.Series]:
    """`readings`, with the cells filled in that have a day's number among written dates."""
    if not readings[0].has_nulls() or not readings[0].count():
        return readings
    numbered = _from_day_numbers(text.str.strip_chars().str.replace(",", ".", literal=True))
    return [times.fill_null(numbered) for times in readings]


def _epoch_seconds(numbers: pl.Series) -> pl.Series:
    """A count of seconds, milliseconds, microseconds or nanoseconds, each told by its size."""
    count = pl.lit(numbers.cast(pl.Float64))
    unit = pl.when(count < 1e11).then(1.0).when(count < 1e14).then(1e3).when(count < 1e17).then(1e6).otherwise(1e9)
    return pl.select(count / unit).to_series()


def _as_text(column: pl.Series) -> pl.Series:
    text = column.cast(pl.String)
    return text.str.strip_suffix(".0") if column.dtype.is_float() else text


def _readings(text: pl.Series) -> list[pl.Series]:
    """The times with the day first, and with the month first if that could be meant. Other cells are missing."""
    for form in _ISO_FORMATS:
        for some in text.head(20), text:
            times = some.str.to_datetime(form, time_unit="us", strict=False, cache=False)
            if times.null_count() > some.null_count() or not some.head(20).str.contains(r"^\d{4}").all():
                break
        else:
            return [times.dt.replace_time_zone(None)]
    text = text.str.strip_chars().str.to_lowercase()
    text = text.str.replace(_COMPACT, "${1}-${2}-${3} ${4}:${5}:${6}").str.strip_suffix(" ::")
    parts = text.str.extract_groups(_PARTS).struct.unnest()
    is_year_first = parts["a"].str.contains(r"^\d{4}$")
    year_first = _assembled(parts, year="a", month="b", day="c")
    if is_year_first.all():
        return [year_first]
    day_first = _assembled(parts, day="a", month="b", year="c")
    month_first = _assembled(parts, month="a", day="b", year="c")
    return [year_first.zip_with(is_year_first.fill_null(False), other) for other in (day_first, month_first)]


def _assembled(parts: pl.DataFrame, year: str, month: str, day: str) -> pl.Series:
    def number(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Int32, strict=False)

    named_month = pl.col(month).str.head(3).replace_strict(_MONTHS, range(1, 13), default=None)
    century = pl.when(number(year) < 69).then(2000).when(number(year) < 100).then(1900).otherwise(0)
    date = pl.format("{}-{}-{}", number(year) + century, number(month).fill_null(named_month), number(day))
    hour = number("hour").fill_null(0)
    minute = number("minute").fill_null(0)
    second = pl.col("second").str.replace(",", ".").cast(pl.Float64, strict=False).fill_null(0)
    is_valid = (hour <= 24) & (minute < 60) & (second < 61) & (number(year) < 10_000)
    hour = pl.when(pl.col("half").is_null()).then(hour).otherwise(hour % 12 + 12 * (pl.col("half") == "pm"))
    offset = (number("hours") * 60 + number("minutes").fill_null(0)).fill_null(0)
    minute = minute - pl.when(pl.col("sign") == "-").then(-offset).otherwise(offset)
    clock = pl.duration(hours=hour, minutes=minute, microseconds=(second.clip(0, 61) * 1e6).round().cast(pl.Int64))
    midnight = date.str.to_date("%Y-%m-%d", strict=False).cast(pl.Datetime("us"))
    return parts.select(pl.when(is_valid).then(midnight + clock)).to_series()


def _day_or_month_first(column: pl.Series, readings: list[pl.Series]) -> pl.Series:
    if column.str.contains(r"\d\.\d+\.\d").sum() * 2 > column.count():  # no country writes month.day.year
        return readings[0]
    days = [times.dt.date().drop_nulls().unique() for times in readings]
    gaps = [times.drop_nulls().unique().sort().diff().dt.total_microseconds().drop_nulls() for times in readings]
    if len(days[0]) > 1 and days[0].len() < readings[0].n_unique():  # several readings a day, over several days
        longest = [gap.sort()[-1] for gap in gaps]
        if min(longest) * 10 < max(longest):
            return readings[longest.index(min(longest))]
    row = (readings[0] != readings[1]).arg_true()[0]
    raise InputError(
        f"Column {column.name!r} has {column[row]!r} in data row {row + 1}, and no date in it shows whether the day "
        "or the month comes first. Write the dates as year-month-day."
    )
