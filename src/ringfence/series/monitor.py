"""All the series of a model as their rows arrive, with an alert for each event."""

from dataclasses import replace

import numpy as np
import polars as pl

from ringfence._support.wording import count
from ringfence.data.names import find_column
from ringfence.data.schema import Feature, Schema
from ringfence.data.times import to_seconds
from ringfence.errors import InputError
from ringfence.series.clock import Clock, read_clock
from ringfence.series.detector import WindowDetector
from ringfence.series.fleet import Fleet, Key, rows_by_key
from ringfence.series.inputs import as_numbers
from ringfence.series.notes import tell
from ringfence.series.track import Outcome, Track
from ringfence.series.turns import map_series

LEAST_FOR_SECOND_OPINION = 3  # with so many series, one whose clock runs ahead does not make the others late
ALERT_COLUMNS = ("start_time", "end_time", "peak_time", "score", "threshold", "channel", "view", "reason")


class Monitor:
    """Takes rows in time order, and gives an alert for each event of each series that the `model` knows."""

    def __init__(self, model: WindowDetector | Fleet) -> None:
        self._fleet = model if isinstance(model, Fleet) else Fleet((), model)
        members = model.members if isinstance(model, Fleet) else {(): model}
        judges = {key: detector.judge for key, detector in members.items() if detector.judge}
        if not judges or next(iter(judges.values())).sources[0].symbols is not None:
            raise InputError("Only a fitted model of numbers can watch. Use `ringfence series` for symbols.")
        rate = self._fleet.detector.false_alarm_rate
        self._tracks = {key: Track(judge, rate) for key, judge in judges.items()}
        self._thresholds = {key: judge.threshold(rate) for key, judge in judges.items()}
        history = next(iter(judges.values())).sources[0]
        self._channels = history.channels
        self._time = None if history.times is None or not history.times.name else history.times.name
        self._is_dated = history.seconds is not None
        self._passed_over: set[Key] = set()
        self._has_begun = False
        self.rows = 0
        self.unjudged = 0

    @property
    def schema(self) -> Schema:
        """The columns that the rows need."""
        texts = self._fleet.names if self._time is None else [*self._fleet.names, self._time]
        numbers = [Feature(name, "numeric") for name in self._channels]
        return Schema((*(Feature(name, "category") for name in texts), *numbers))

    @property
    def latest(self) -> float | None:
        """How far the rows' own time has come."""
        seen = sorted(track.last_seen for track in self._tracks.values() if track.last_seen is not None)
        if len(seen) >= LEAST_FOR_SECOND_OPINION:
            return seen[-2]
        return seen[-1] if seen else None

    def add(self, rows: pl.DataFrame) -> list[pl.DataFrame]:
        """The alerts that these rows raise."""
        first = self.rows
        self.rows += len(rows)
        if self._time is None:
            times = pl.Series(np.arange(first, self.rows))
            clock = Clock("row", times.to_numpy().astype(float), None)
        else:
            rows = self._with_times(rows)
            if rows.is_empty():
                return []
            times = rows[find_column(self._time, rows.columns)]
            clock = _from_1970(times, self._is_dated)
        values = as_numbers([rows[name] for name in self._channels])

        groups = rows_by_key(rows, self._fleet.names)
        if not self._has_begun and clock.seconds is not None:
            self._begin(groups, clock, times)

        def add_own_rows(key: Key) -> Outcome | InputError:
            if key not in self._tracks:
                return InputError("It is not in the model.")
            own = groups[key]
            try:
                return self._tracks[key].add(clock.at(own), values[own], times[own])
            except InputError as error:
                return error

        outcomes = map_series(add_own_rows, groups, len(rows) / max(len(groups), 1))
        alerts = [self._settle(key, len(groups[key]), outcome) for key, outcome in zip(groups, outcomes, strict=True)]
        return [alert for alert in alerts if alert is not None]

    def wait(self, now: float) -> list[pl.DataFrame]:
        """The alerts for series that have been silent too long by `now`, which is in the rows' own seconds."""
        alerts = [self._alert(key, track.wait(now)) for key, track in self._tracks.items()]
        return [alert for alert in alerts if alert is not None]

    def _begin(self, groups: dict[Key, np.ndarray], clock: Clock, times: pl.Series) -> None:
        """Give each series that has not come yet an empty row at the start, to count its silence from."""
        self._has_begun = True
        first = clock.ticks.argmin(keepdims=True)
        for key in self._tracks.keys() - groups.keys():
            self._tracks[key].begin(clock.at(first), times[first])

    def _with_times(self, rows: pl.DataFrame) -> pl.DataFrame:
        assert self._time is not None
        is_timed = to_seconds(rows[self._time], cell_by_cell=True).is_finite().fill_null(False)
        if lost := int((~is_timed).sum()):
            self.unjudged += lost
            tell(f"Skipped {count(lost, 'row')} with no time in {self._time!r}.")
        return rows.filter(is_timed)

    def _settle(self, key: Key, rows: int, outcome: Outcome | InputError) -> pl.DataFrame | None:
        """The alert for what came of one series' `rows`, once those that were not judged are counted."""
        if isinstance(outcome, InputError):
            if not key:  # it is the only series
                raise outcome
            self._tracks.pop(key, None)
            self._pass_over(key, rows, str(outcome))
            return None
        if outcome.late_rows:
            self.unjudged += outcome.late_rows
            tell(f"Skipped {count(outcome.late_rows, 'row')} that came too late to be judged.")
        return self._alert(key, outcome.events)

    def _pass_over(self, key: Key, rows: int, cause: str) -> None:
        self.unjudged += rows
        if key not in self._passed_over:
            self._passed_over.add(key)
            tell(f"{self._fleet.label(key)} is not watched. {cause}")

    def _alert(self, key: Key, spans: pl.DataFrame | None) -> pl.DataFrame | None:
        if spans is None:
            return None
        named = self._fleet.named(key, spans, self._thresholds[key])
        return named.select(pl.selectors.by_index(range(len(key))), *ALERT_COLUMNS)


def _from_1970(times: pl.Series, is_dated: bool) -> Clock:
    """The clock of a column of text, counted from the same origin in every batch.

    A few rows cannot show that their numbers count days, so that goes by whether the history `is_dated`.
    """
    numbers = times.cast(pl.Float64, strict=False)
    clock = read_clock(times if numbers.has_nulls() else numbers, counts_days=is_dated)
    return replace(clock, ticks=clock.ticks + clock.origin, origin=0.0)
