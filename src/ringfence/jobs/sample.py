"""A uniform sample of a stream of rows, in flat memory. The samples of separate batches merge."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from ringfence.jobs.batches import Place
from ringfence.labels import Label

NORMAL, OTHER, UNLABELLED = range(3)
_MOST_LABELS = 1000


@dataclass(frozen=True)
class Sample:
    """Up to `size` rows of each group (normal, with another label, unlabelled), in the order of the input.

    Each row draws a random key, and the lowest keys stay. So it does not matter how merges are nested.
    """

    size: int
    rows: pl.DataFrame
    groups: np.ndarray
    keys: np.ndarray
    totals: np.ndarray  # the rows seen in each group
    labels: Counter[str]
    normal_by_batch: tuple[int, ...]
    rows_seen: int  # with those that were not chosen

    @classmethod
    def of(
        cls,
        rows: pl.DataFrame,
        label: Label | None,
        size: int,
        random: np.random.Generator,
        chosen: np.ndarray | None = None,
    ) -> Sample:
        """The sample of one batch, or of its `chosen` rows."""
        keys = random.random(rows.height)
        seen = rows.height
        if chosen is not None:
            rows = rows.filter(chosen)
            keys = keys[chosen]
        groups = np.full(rows.height, NORMAL)
        labels = Counter[str]()
        if label:
            is_other = ~label.is_normal(rows)
            groups = is_other.cast(pl.Int64).fill_null(UNLABELLED).to_numpy()  # NORMAL is 0, and OTHER is 1.
            counts = label.read(rows).drop_nulls().rename("label").value_counts()
            labels.update(dict(counts.sort("label").rows()))
        totals = np.bincount(groups, minlength=3)
        return cls(size, rows, groups, keys, totals, labels, (int(totals[NORMAL]),), seen)._thinned()

    def merge(self, later: Sample) -> Sample:
        """The sample of these rows followed by `later`'s."""
        return Sample(
            self.size,
            pl.concat([self.rows, later.rows], how="diagonal_relaxed"),
            np.concatenate([self.groups, later.groups]),
            np.concatenate([self.keys, later.keys]),
            self.totals + later.totals,
            Counter(dict((self.labels + later.labels).most_common(_MOST_LABELS))),
            self.normal_by_batch + later.normal_by_batch,
            self.rows_seen + later.rows_seen,
        )._thinned()

    def group(self, group: int) -> pl.DataFrame:
        return self.rows.filter(self.groups == group)

    def _thinned(self) -> Sample:
        kept = np.ones(len(self.keys), bool)
        for group in NORMAL, OTHER, UNLABELLED:
            members = np.flatnonzero(self.groups == group)
            if len(members) > self.size:
                with_higher_keys = np.argpartition(self.keys[members], self.size)[self.size :]
                kept[members[with_higher_keys]] = False
        rows = compact(self.rows[np.flatnonzero(kept)])
        return replace(self, rows=rows, groups=self.groups[kept], keys=self.keys[kept])


def keys_at(seed: np.random.SeedSequence, place: Place) -> np.random.Generator:
    """The source of keys for a batch. A row's key depends on its place alone, whoever reads it."""
    return np.random.Generator(np.random.PCG64(seed).advance(place.row))


def compact(rows: pl.DataFrame) -> pl.DataFrame:
    """Rows that are kept from many batches, in one piece and with their own copy of their text.

    Polars would keep a piece for each batch, and with it all the text of the batch.
    """
    return rows.rechunk().with_columns(pl.col(pl.String) + "")
