"""Which rows of the input are learned from: those that a label and a condition in SQL choose, but for incidents."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from ringfence._support.files import FilePath
from ringfence.labels import Label
from ringfence.rules.incidents import IncidentFile
from ringfence.rules.signature import Signature

if TYPE_CHECKING:
    from ringfence.data.where import Where


@dataclass(frozen=True)
class Selection:
    """Rows that fail `where`, or belong to an incident, play no part. Of the rest, `label` says which are normal."""

    label: Label | None
    where: Where | None
    incidents: tuple[Signature, ...] = ()

    @classmethod
    def of(cls, label: Label | None, where: str | None, leave_out: list[FilePath]) -> Selection:
        incidents = (incident for path in leave_out for incident in IncidentFile.load(path).incidents)
        signatures = tuple(incident.signature for incident in incidents)
        if where is None:
            return cls(label, None, signatures)
        from ringfence.data.where import Where  # Its parser is slow to load.

        return cls(label, Where(where), signatures)

    def chosen(self, rows: pl.DataFrame) -> np.ndarray | None:
        """None stands for all the rows."""
        tests = [~signature.selects(signature.schema.conform(rows)) for signature in self.incidents]
        if self.where:
            tests.append(self.where.holds(rows))
        return np.logical_and.reduce(tests) if tests else None

    def normal(self, rows: pl.DataFrame) -> pl.DataFrame:
        chosen = self.chosen(rows)
        rows = rows if chosen is None else rows.filter(chosen)
        return rows.filter(self.label.is_normal(rows)) if self.label else rows
