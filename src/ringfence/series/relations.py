"""Channels that move together, so that one can be told from the others, and can fall out of step with them."""

from typing import NamedTuple

import numpy as np

ROWS_PER_CHANNEL = 50  # that the history must have, or a relation would be chance
# A row teaches nothing if a channel is further out than so many times this quantile of its departures.
TAME_QUANTILE = 0.98
TAME_MARGIN = 2.0
CLOSE = 0.1  # the share of a channel's variance that the others may leave unexplained
RIDGE = 1e-6  # it keeps channels that are exact copies solvable


class Relation(NamedTuple):
    """One channel's departure from its expected value, as a weighted sum of the `others`' departures."""

    others: np.ndarray
    weights: np.ndarray
    constant: float
    partner: int  # the one of them that says most

    def implied(self, departures: np.ndarray) -> np.ndarray:
        """From `departures`, which is points by all channels."""
        return departures[:, self.others] @ self.weights + self.constant


def learn_relations(departures: np.ndarray) -> dict[int, Relation]:
    """A relation for each channel that the others tell closely. A column of NaN takes no part."""
    usable = np.flatnonzero(np.isfinite(departures).mean(axis=0) > 0.5)
    rows = departures[:, usable]
    rows = rows[np.isfinite(rows).all(axis=1)]
    if len(usable) < 2 or len(rows) < ROWS_PER_CHANNEL * len(usable):
        return {}
    reach = TAME_MARGIN * np.quantile(abs(rows), TAME_QUANTILE, axis=0)
    rows = rows[(abs(rows) <= reach).all(axis=1)]
    if len(rows) <= len(usable):
        return {}
    varies = rows.std(axis=0) > 0
    usable = usable[varies]
    rows = rows[:, varies]
    if len(usable) < 2:
        return {}

    # Each row of the inverse correlation matrix is one channel's regression on all the others.
    means = rows.mean(axis=0)
    sizes = rows.std(axis=0)
    precision = np.linalg.inv(np.corrcoef(rows.T) + RIDGE * np.eye(len(usable)))
    relations = {}
    for place in np.flatnonzero(1 / precision.diagonal() < CLOSE):
        others = np.delete(np.arange(len(usable)), place)
        shares = -precision[place, others] / precision[place, place]
        weights = shares * sizes[place] / sizes[others]
        constant = float(means[place] - means[others] @ weights)
        partner = int(usable[others[abs(shares).argmax()]])
        relations[int(usable[place])] = Relation(usable[others], weights, constant, partner)
    return relations
