"""Many series in one long table, such as each host's metrics, with one model and one ranked list of spans."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from ringfence._support import storage
from ringfence._support.files import FilePath
from ringfence._support.parameters import require_count
from ringfence._support.wording import count, first_few
from ringfence.data.names import find_column
from ringfence.data.schema import as_frame
from ringfence.errors import InputError
from ringfence.rules.text import spell
from ringfence.series.clock import Clock
from ringfence.series.detector import Scan, WindowDetector
from ringfence.series.grid import Series
from ringfence.series.inputs import channel_names, choosing_advice, clock_of, from_rows, with_time_index_as_column
from ringfence.series.notes import gathering_notes, tell
from ringfence.series.turns import map_series

Key = tuple[str, ...]  # a series' value in each of the columns that tell series apart

NOTES_SHOWN = 5  # about single series; the others are counted
NAMES_SHOWN = 3


@dataclass(frozen=True)
class FleetScan:
    """What a fleet found. `scores` and `anomaly` are in the rows' own order, and null where a series was not judged."""

    scores: pl.Series
    anomaly: pl.Series
    spans: pl.DataFrame  # of all series, furthest past their threshold first
    alarms: int  # how many spans are above the threshold, even if `top` left some out
    scans: dict[Key, Scan] = field(repr=False)


class _Table(NamedTuple):
    """A long table, taken apart."""

    frame: pl.DataFrame  # without the columns that tell its series apart
    clock: Clock | None
    channels: tuple[str, ...]
    rows: dict[Key, np.ndarray]

    def series(self, key: Key) -> Series:
        rows = self.rows[key]
        return from_rows(self.frame[rows], self.clock and self.clock.at(rows), self.channels, choosing_advice())


@dataclass(eq=False)
class Fleet:
    """Judges each series of a long table against its own past or, if not fitted, against the rest of itself.

    - `by`: the columns that tell the series apart.
    - `detector`: the settings that each series gets.
    - `time`, `columns`: the clock and the channels, if they are not to be found by themselves.

    >>> load = np.random.default_rng(0).normal([10, 80], 1, (500, 2))
    >>> load[300:305, 1] = 10
    >>> table = pl.DataFrame({"host": ["idle", "busy"] * 500, "load": load.ravel()})
    >>> Fleet("host").scan(table).spans.select("host", "start", "end").rows()
    [('busy', 300, 305)]
    """

    by: str | Sequence[str]
    detector: WindowDetector = field(default_factory=WindowDetector)
    _: KW_ONLY
    time: str | None = None
    columns: Sequence[str] = ()
    members: dict[Key, WindowDetector] = field(default_factory=dict, init=False, repr=False)

    @property
    def names(self) -> list[str]:
        """The columns in `by`."""
        return [self.by] if isinstance(self.by, str) else list(dict.fromkeys(self.by))

    def fit(self, rows: Any) -> Self:
        """Learn each series' own past."""
        table = self._take_apart(rows)
        self.members = self._each(table, table.rows, lambda key, series: replace(self.detector).fit(series))
        return self

    def scan(self, rows: Any, top: int | None = None) -> FleetScan:
        """The spans above the threshold; with `top`, the highest so many in any case.

        A series that ends before the others do has stopped reporting, and so has a known one that is absent.
        """
        if top is not None:
            require_count("top", top)
        table = self._take_apart(rows)
        if self.members and (new := [key for key in table.rows if key not in self.members]):
            tell(f"Not in the model, and so compared with themselves: {self._listed(new)}.")
        seconds = None if table.clock is None else table.clock.seconds
        end = None if seconds is None else float(seconds.max())

        def scan_one(key: Key, series: Series) -> Scan:
            detector = replace(self.detector) if key not in self.members else self.members[key]
            detector.false_alarm_rate = self.detector.false_alarm_rate
            step = detector.judge.step if detector.judge else series.step
            if end is not None:
                series = series.until(end, step)
            return detector.scan(series, top)

        absent = [key for key in self.members if key not in table.rows]
        if absent and seconds is None:
            tell(f"In the model, and not in these rows: {self._listed(absent)}.")
            absent = []
        scans = self._each(table, [*table.rows, *absent], scan_one)
        return self._gathered(table, scans, top)

    def save(self, path: FilePath) -> None:
        """Write the fitted fleet, which holds its training series. `ringfence.load` reads it."""
        if not self.members:
            raise InputError("Only a fitted fleet can be saved. Call fit first.")
        members = [{"key": key, "detector": detector.to_state()} for key, detector in self.members.items()]
        settings = {"by": self.names, "time": self.time, "columns": list(self.columns)}
        storage.write(path, {"kind": "fleet", **settings, "members": members})

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        by = list(map(str, state["by"]))
        keys = [tuple(map(str, member["key"])) for member in state["members"]]
        if not keys or any(len(key) != len(by) for key in keys):
            raise InputError("The stored fleet is damaged. Fit it again.")
        stored = [member["detector"] for member in state["members"]]
        points = len(stored[0]["training"][0]["values"])
        detectors = map_series(WindowDetector.from_state, stored, points)
        time = None if state["time"] is None else str(state["time"])
        self = cls(by, replace(detectors[0]), time=time, columns=list(map(str, state["columns"])))
        self.members = dict(zip(keys, detectors, strict=True))
        return self

    def label(self, key: Key) -> str:
        """A series' name in messages."""
        return " ".join(f"{name}={spell(value)}" for name, value in zip(self.names, key, strict=True))

    def _listed(self, keys: Sequence[Key]) -> str:
        return first_few([self.label(key) for key in keys], NAMES_SHOWN)

    def _take_apart(self, rows: Any) -> _Table:
        frame = as_frame(with_time_index_as_column(rows))
        if frame.is_empty() or not self.names:
            raise InputError("A fleet needs rows, and a column that tells their series apart.")
        by = [find_column(name, frame.columns) for name in self.names]
        groups = rows_by_key(frame, by)
        frame = frame.drop(pl.selectors.by_name(by))
        channels = list(dict.fromkeys(find_column(name, frame.columns) for name in self.columns))
        clock = clock_of(frame.drop(pl.selectors.by_name(channels)), self.time) if frame.width > 1 else None
        untimed = frame if clock is None else frame.drop(pl.selectors.by_name(clock.name))
        if not untimed.width:
            raise InputError("No column is left for the values. Leave theirs out of those that tell the series apart.")
        return _Table(frame, clock, tuple(channels or channel_names(untimed, choosing_advice())), groups)

    def _each[Result](
        self, table: _Table, keys: Iterable[Key], work: Callable[[Key, Series], Result]
    ) -> dict[Key, Result]:
        """`work` on each series. One that cannot be judged is reported, and does not hold up the others."""

        def attempt(key: Key) -> tuple[Result | InputError, list[str]]:
            with gathering_notes() as notes:
                try:
                    series = table.series(key) if key in table.rows else _without_readings(table)
                except InputError as error:
                    raise InputError(f"{self.label(key)}: {error}") from error
                try:
                    return work(key, series), notes
                except InputError as error:
                    return error, notes

        keys = list(keys)
        results: dict[Key, Result] = {}
        failures: dict[Key, InputError] = {}
        notes = []
        attempts = map_series(attempt, keys, len(table.frame) / len(table.rows))
        for key, (result, own_notes) in zip(keys, attempts, strict=True):
            notes += [f"{self.label(key)}: {note}" for note in own_notes]
            if isinstance(result, InputError):
                failures[key] = result
            else:
                results[key] = result
        for note in notes[:NOTES_SHOWN]:
            tell(note)
        if len(notes) > NOTES_SHOWN:
            tell(f"And {count(len(notes) - NOTES_SHOWN, 'more note')} on single series.")
        if failures:
            key, error = next(iter(failures.items()))
            if not results.keys() & table.rows.keys():
                raise InputError(f"{self.label(key)}: {error}") from error
            tell(f"{len(failures):,} series could not be used: {self._listed(list(failures))}. The first: {error}")
        return results

    def _gathered(self, table: _Table, scans: dict[Key, Scan], top: int | None) -> FleetScan:
        scores = np.full(len(table.frame), np.nan)
        thresholds = np.full(len(table.frame), np.nan)
        for key in scans.keys() & table.rows.keys():
            scores[table.rows[key]] = scans[key].scores
            thresholds[table.rows[key]] = scans[key].threshold
        by_row = pl.Series("score", scores, nan_to_null=True)

        with_spans = [key for key, scan in scans.items() if len(scan.spans)] or list(scans)[:1]
        spans = pl.concat([self.named(key, scans[key].spans, scans[key].threshold) for key in with_spans])
        ranked = spans.sort("anomaly", pl.col("score") / pl.col("threshold"), descending=True, maintain_order=True)
        alarms = sum(scan.alarms for scan in scans.values())
        return FleetScan(by_row, (by_row > pl.Series(thresholds)).alias("anomaly"), ranked[:top], alarms, scans)

    def named(self, key: Key, spans: pl.DataFrame, threshold: float) -> pl.DataFrame:
        """One series' spans, after columns that say which it is. A name that the spans have too gets `input_`."""
        spans = spans.hstack([pl.Series("threshold", [threshold] * len(spans), pl.Float64)])
        names = [f"input_{name}" if name in spans.columns else name for name in self.names]
        keys = [pl.Series(name, [value] * len(spans), pl.String) for name, value in zip(names, key, strict=True)]
        return pl.DataFrame([*keys, *spans])


def rows_by_key(frame: pl.DataFrame, by: Sequence[str]) -> dict[Key, np.ndarray]:
    """The rows of each series, in order of first appearance. A missing name counts as the empty one."""
    if not by:
        return {(): np.arange(len(frame))}
    keys = pl.DataFrame({f"key_{place}": frame[name].cast(pl.String).fill_null("") for place, name in enumerate(by)})
    groups = keys.with_row_index("rows").group_by(keys.columns, maintain_order=True).agg("rows")
    return {key: rows.to_numpy() for key, rows in zip(groups.drop("rows").rows(), groups["rows"], strict=True)}


def _without_readings(table: _Table) -> Series:
    """A series that is absent from the table, as one empty row at its earliest time."""
    assert table.clock is not None
    first = table.clock.ticks.argmin(keepdims=True)
    blank = np.full((1, len(table.channels)), np.nan)
    times = table.frame[table.clock.name].gather(first)
    return Series(blank, table.channels, None, np.zeros(1, int), times, table.clock.at(first).seconds)
