"""The first pass over the input: all that the searches need of it, in bounded memory."""

from dataclasses import dataclass
from math import log10

import numpy as np
import polars as pl
import polars.selectors as cs

from ringfence.checking.mute import Mutes
from ringfence.data.columns import IGNORED
from ringfence.data.names import match_names
from ringfence.io.read import Batch
from ringfence.jobs.batches import Place
from ringfence.jobs.sample import Sample, compact, keys_at
from ringfence.model import Model
from ringfence.network.meters import Meter
from ringfence.network.traffic import Traffic, plain_flows, seconds_of, shown
from ringfence.rules.guards.judging import any_broken

# The least and the greatest size of the sample. A wider table keeps fewer rows.
SAMPLE_ROWS = (5000, 50_000)
_SAMPLE_CELLS = 5_000_000
RARER = 1.5  # A row is severe if it is 10 to this power times rarer than one in the whole input.
# At most this many severe rows are kept for each column that leads a reason.
_MOST_SEVERE = 500
_SEED = np.random.SeedSequence(0)


def ignored_columns(model: Model) -> list[str]:
    """The columns that the user kept out of the fit."""
    left_out = model.summary.left_out if model.summary else {}
    return [name for name, reason in left_out.items() if reason == IGNORED]


@dataclass(frozen=True)
class Reading:
    """How each pass sees a batch. An input of less than `fewest_rows` is judged as if it had so many."""

    model: Model
    mutes: Mutes | None
    fewest_rows: int = 100
    lists_mild_rows: bool = False

    def least_severity(self, rows: int) -> float:
        """What makes a row worth a look by itself, among so many."""
        return log10(max(rows, self.fewest_rows)) + RARER

    @property
    def meter(self) -> Meter | None:
        """The model's, without the columns that the user had it ignore."""
        return shown(self.model.meter, ignored_columns(self.model))

    @property
    def clock(self) -> str | None:
        """The column that says when each row happened."""
        model = self.model
        return (model.summary and model.summary.clock) or (model.meter and model.meter.columns.get("time")) or None

    @property
    def entities(self) -> list[str]:
        return list(dict.fromkeys(guard.entity for guard in self.model.rules.guards if hasattr(guard, "entity")))

    def rows(self, batch: Batch) -> tuple[pl.DataFrame, np.ndarray]:
        """The rows that are not muted, as the rules read them; and for each row of the batch, whether it is one."""
        rows = self.model.prepare(batch.rows)
        named = [self.clock, *self.entities, *(self.model.meter.columns.values() if self.model.meter else ())]
        rows = _under_their_names(rows, [name for name in named if name])
        if not (self.mutes and self.mutes.entries):
            return rows, np.ones(rows.height, bool)
        is_heard = self.mutes.notes(batch.rows).is_null().to_numpy()
        return rows.filter(is_heard), is_heard

    def seconds(self, rows: pl.DataFrame) -> pl.Series:
        """Each row's time. It is missing where there is no clock."""
        if self.clock not in rows.columns:
            return pl.repeat(None, rows.height, dtype=pl.Float64, eager=True)
        return seconds_of(rows[str(self.clock)])


@dataclass(frozen=True)
class Severe:
    """The most severe flagged `rows`, and their `accounts`: severity, reason, and the columns of a finding."""

    rows: pl.DataFrame
    accounts: pl.DataFrame

    def merge(self, later: Severe) -> Severe:
        rows = pl.concat([self.rows, later.rows], how="diagonal_relaxed")
        return Severe(rows, pl.concat([self.accounts, later.accounts])).thinned()

    def thinned(self) -> Severe:
        place = pl.col("severity").rank("ordinal", descending=True).over("feature")
        return self.filter(self.accounts.select(place <= _MOST_SEVERE).to_series().to_numpy())

    def filter(self, kept: np.ndarray) -> Severe:
        return Severe(compact(self.rows.filter(kept)), compact(self.accounts.filter(kept)))


@dataclass(frozen=True)
class Survey:
    """Of `rows` rows, so many were `muted`, and so many of the rest `flagged`. All else is about that rest."""

    rows: int
    muted: int
    flagged: int
    sample: Sample
    severe: Severe
    traffic: Traffic | None
    with_nan: frozenset[str]  # the columns that have NaN
    booleans: frozenset[str]

    @classmethod
    def of(cls, reading: Reading, batch: Batch, place: Place) -> Survey:
        """The survey of one batch."""
        rules = reading.model.rules
        rows, _ = reading.rows(batch)
        view = rules.view(rows)
        outside = rules.outside_boxes(view)
        is_flagged = any_broken(rules.guards, view)
        is_severe = is_flagged.copy()  # A guard's mild alerts may add up.
        is_flagged[outside] = True
        # The input has at least as many rows as have come so far, so a milder row cannot matter.
        least = 0 if reading.lists_mild_rows else reading.least_severity(place.row + batch.rows.height)
        is_severe[outside[rules.explainer.severities(view.matrix, outside) >= least]] = True
        severe = rows.filter(is_severe)
        accounts = rules.alerts(severe).select("severity", "reason", "rule", "feature", "allowed", "entity", "value")

        traffic = None
        if reading.meter and reading.meter.columns.get("source") in rows.columns:
            traffic = Traffic.of(plain_flows(rows, reading.meter).with_columns(flagged=is_flagged))
        size = int(np.clip(_SAMPLE_CELLS // rows.width, *SAMPLE_ROWS))
        has_nan = batch.rows.select(cs.float().is_nan().any())
        return cls(
            rows=batch.rows.height,
            muted=batch.rows.height - rows.height,
            flagged=int(is_flagged.sum()),
            sample=Sample.of(rows, None, size, keys_at(_SEED, place)),
            severe=Severe(severe, accounts).thinned(),
            traffic=traffic,
            with_nan=frozenset(column.name for column in has_nan if column.item()),
            booleans=frozenset(batch.rows.select(cs.boolean()).columns),
        )

    def merge(self, later: Survey) -> Survey:
        traffic = self.traffic.merge(later.traffic) if self.traffic and later.traffic else self.traffic or later.traffic
        return Survey(
            self.rows + later.rows,
            self.muted + later.muted,
            self.flagged + later.flagged,
            self.sample.merge(later.sample),
            self.severe.merge(later.severe),
            traffic,
            self.with_nan | later.with_nan,
            self.booleans | later.booleans,
        )

    @property
    def heard(self) -> int:
        """How many rows were not muted."""
        return self.rows - self.muted


def _under_their_names(rows: pl.DataFrame, names: list[str]) -> pl.DataFrame:
    """A later export may write `SRC IP` where the baseline had `src_ip`."""
    absent = [name for name in dict.fromkeys(names) if name not in rows.columns]
    found = match_names(absent, rows.columns) if absent else {}
    return rows.rename({theirs: name for name, theirs in found.items()})
