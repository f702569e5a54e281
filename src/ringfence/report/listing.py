"""The rows that a page lists: the worst alerts of every sort, and a random few of each incident."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from ringfence.jobs.sample import compact
from ringfence.rules.findings import FINDING

REASON = [*FINDING, "value"]  # the columns that tell one reason from another
MOST_ALERTS = 3000
MOST_OF_AN_INCIDENT = 400

_MOST_CELLS = 150_000  # of the alerts, and again of the incidents, so that a wide table gives fewer rows
_FEWEST_ALERTS = 1000
_FEWEST_OF_AN_INCIDENT = 30


@dataclass(frozen=True)
class Room:
    """How many alerts are listed, and how many rows of each incident."""

    alerts: int
    each_incident: int

    @classmethod
    def of(cls, columns: int, incidents: int) -> Room:
        alerts = min(max(_MOST_CELLS // columns, _FEWEST_ALERTS), MOST_ALERTS)
        return cls(alerts, min(max(alerts // max(incidents, 1), _FEWEST_OF_AN_INCIDENT), MOST_OF_AN_INCIDENT))


@dataclass(frozen=True)
class Listing:
    """Some `rows`, and in the same order the `facts` about them. The listings of separate batches merge.

    The facts are a row's `place` in the input, its `file` and its `line` there, its `incidents`, a random `lot`,
    its label as `kind` and `is_normal`, and for an alert its `severity`, its `reason` and the columns of `REASON`.
    """

    room: Room
    rows: pl.DataFrame
    facts: pl.DataFrame

    @classmethod
    def of(cls, room: Room, rows: pl.DataFrame, facts: pl.DataFrame) -> Listing:
        """The listing of one batch, where each of the `facts` has the `index` of its row."""
        facts = facts[_kept(facts, room)]
        return cls(room, compact(rows[facts["index"]]), compact(facts.drop("index")))

    def merge(self, later: Listing) -> Listing:
        rows = pl.concat([self.rows, later.rows], how="diagonal_relaxed")
        facts = pl.concat([self.facts, later.facts])
        kept = _kept(facts, self.room)
        return Listing(self.room, compact(rows[kept]), compact(facts[kept]))

    def sample_of(self, incident: int) -> pl.DataFrame:
        """A uniform sample of an incident's rows. Its other listed rows were chosen for their severity."""
        return self.rows[_drawn(self.facts, self.room).filter(incidents=incident)["at"]]


def _kept(facts: pl.DataFrame, room: Room) -> np.ndarray:
    return np.union1d(_worst(facts, room), _drawn(facts, room)["at"].to_numpy())


def _worst(facts: pl.DataFrame, room: Room) -> np.ndarray:
    """The worst alert of each sort, then the second worst of each, and so on. So a crowd hides no rare alert."""
    alerts = facts.with_row_index("at").drop_nulls("severity")
    if alerts.height > room.alerts:
        sort = [*REASON, "is_normal", pl.col("incidents").list.len() > 0]
        alerts = alerts.sort(-pl.col("severity"), "place").sort(pl.int_range(pl.len()).over(sort), maintain_order=True)
    return alerts["at"].head(room.alerts).to_numpy()


def _drawn(facts: pl.DataFrame, room: Room) -> pl.DataFrame:
    """For each incident, where its rows with the lowest lots are `at`."""
    members = facts.select("incidents", "lot").with_row_index("at").explode("incidents").drop_nulls()
    return members.filter(pl.col("lot").rank("ordinal").over("incidents") <= room.each_incident)
