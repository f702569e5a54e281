"""Whether the rows of a page are those that its model was fitted on, which flatters every figure."""

import numpy as np
import polars as pl

from ringfence.detectors.ledger import row_keys
from ringfence.jobs.sample import NORMAL, UNLABELLED
from ringfence.report.survey import Survey
from ringfence.triage.survey import Reading

_MOSTLY = 0.7
_FEWEST_ROWS = 20


def are_training_rows(reading: Reading, survey: Survey) -> bool:
    """Whether most of the normal rows are in the baseline's sample, as far as the size of that sample lets them be."""
    model = reading.model
    past = reading.model.past
    if past is None or model.summary is None:
        return False
    rows = survey.sample.rows.filter(np.isin(survey.sample.groups, [NORMAL, UNLABELLED]))
    ours, theirs = (model.rules.schema.encode(table) for table in (rows, past.sample))
    is_timed = past.seconds is not None and reading.clock in rows.columns
    if past.seconds is not None and is_timed:
        ours = np.column_stack([ours, reading.seconds(rows).to_numpy()])
        theirs = np.column_stack([theirs, past.seconds])
    our_keys, their_keys = (pl.Series(row_keys(np.ascontiguousarray(matrix))) for matrix in (ours, theirs))

    # A row that recurs, such as a failed connection, would turn up on any day.
    recurring = their_keys.filter(their_keys.is_duplicated())
    telling = our_keys.filter(our_keys.is_unique() & ~our_keys.is_in(recurring.implode()))
    if len(telling) < _FEWEST_ROWS:
        return False
    share = int(telling.is_in(their_keys.implode()).sum()) / len(telling)
    # Scaling up would also multiply chance matches, so it takes a second sign: equal times, or an equal count.
    is_scaled = is_timed or survey.tally.rows + survey.muted == model.summary.rows
    return share * (past.weight if is_scaled else 1) >= _MOSTLY
