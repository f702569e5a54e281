"""Boxes as conditions in raw units, with bounds that keep a margin from the rows behind them.

Real attacks slip through sides that no probe tested. So each side of a box is drawn in to a margin beyond its most
extreme row, and opened again unless it then pays its price. With a rate to hold, the margin is the least that flags
that share of the rows when each bound is set as if its most extreme rows had not been seen.
"""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from math import ceil, inf

import numpy as np

from ringfence.data.schema import Schema
from ringfence.extraction.space import Space, witnesses
from ringfence.rules import Condition
from ringfence.rules.evaluator import Tables, first_rule, tabulate

# The envelope's conditions, and then those of each rule.
Groups = Sequence[Sequence[Condition]]

# An array with a value for each side of each condition has the shape (2, conditions), and these two rows.
LOWER = 0
UPPER = 1
# The direction in which each side opens.
OUTWARD = np.array([[-1], [1]])


def flags(schema: Schema, groups: Groups, rows: np.ndarray) -> np.ndarray:
    """For each row, whether it breaks the envelope or every rule."""
    return first_rule(rows, tabulate(schema, groups)) == 0


def meet(schema: Schema, conditions: Sequence[Condition], rows: np.ndarray) -> np.ndarray:
    """For each row, whether it meets all the conditions."""
    return ~flags(schema, [(), conditions], rows)


class Draft:
    """An envelope and rules whose bounds can still move.

    Behind each bound lie the `normal` rows that its rule holds. Their most extreme value is the bound's *edge*. The
    *margin* is the distance from edge to bound, in lengths of those rows' tail, and is one number for all bounds.
    Where the rows have `stretches` of time, edges and tails come from the extremes of each stretch.
    """

    def __init__(self, space: Space, groups: Groups, normal: np.ndarray, stretches: np.ndarray | None = None) -> None:
        self.space = space
        self.settings = space.settings
        self.groups = groups
        self.tables = tabulate(space.schema, groups)
        self.features = self.tables.features
        # Each group's conditions, as a slice of all the conditions.
        self.places = [slice(start, stop) for start, stop in pairwise(self.tables.starts.tolist())]
        self.in_rule = self.tables.groups > 0

        self.in_bursts = stretches is not None
        self.fitted = self.tables.spans
        # A snug side keeps just the margin. Any other keeps at least the margin, and is never drawn in.
        self.snug = np.zeros(self.fitted.shape, bool)
        # Entry k has the edges as they would be without the k most extreme rows.
        self.edges = np.zeros((self.settings.unseen_rows + 1, *self.fitted.shape))
        self.tails = np.zeros(self.fitted.shape)
        counts = self._measure(normal, stretches)
        self._pool_tails(counts)
        self.tails[LOWER, space.upper_only[self.features]] = 0

    def _measure(self, normal: np.ndarray, stretches: np.ndarray | None) -> np.ndarray:
        """Find the edges and the tails. Gives the number of values behind each condition."""
        space = self.space
        counts = np.zeros(len(self.features))
        enclosed = meet(space.schema, self.groups[0], normal)
        for group, places in zip(self.groups, self.places, strict=True):
            held = enclosed & meet(space.schema, group, normal)
            held_rows = normal[held]
            held_stretches = None if stretches is None else stretches[held]
            for place in range(places.start, places.stop):
                index = self.features[place]
                if not space.ordered[index]:
                    continue
                values = witnesses(held_rows[:, index], held_stretches)
                if len(values):
                    ranks = np.minimum(np.arange(len(self.edges)), len(values) - 1)
                    self.edges[:, LOWER, place] = values[ranks]
                    self.edges[:, UPPER, place] = values[-1 - ranks]
                    self.tails[:, place] = space.tail_lengths(index, values)
                    counts[place] = len(values)
        return counts

    def _pool_tails(self, counts: np.ndarray) -> None:
        """One rule's rows say little of its tails, so all rules share the mean length on each side of a feature."""
        measured = self.in_rule & (counts > 0)
        for index in np.unique(self.features[measured]):
            alike = measured & (self.features == index)
            self.tails[:, alike] = np.average(self.tails[:, alike], axis=1, weights=counts[alike], keepdims=True)

    def close_in(self, anomalies: np.ndarray, weights: np.ndarray, price: float) -> None:
        """Make snug the sides of rules that then stop `anomalies` of more weight than `price`, and open the others.

        The search leaves a side wherever no probe tested it, and real attacks slip through there.
        """
        schema = self.space.schema
        self.snug = self.in_rule & (self.tails > 0)
        tight = self.bounds(self.settings.usual_margin)
        loose = np.where(self.snug, OUTWARD * inf, tight)

        # An anomaly that the envelope stops, or that some rule lets in at its tightest, is no reason to keep a side.
        at_stake = meet(schema, self.groups[0], anomalies) & (first_rule(anomalies, self._tables(tight)) == 0)
        anomalies = anomalies[at_stake]
        weights = weights[at_stake]

        for loose_rule, places in zip(self.groups_with(loose)[1:], self.places[1:], strict=True):
            let_in = meet(schema, loose_rule, anomalies)
            values = anomalies[let_in].T[self.features[places]]
            too_low = values < tight[LOWER, places, None]
            too_high = values > tight[UPPER, places, None]
            stops = np.concatenate([too_low, too_high]) & self.snug[:, places].reshape(-1, 1)
            kept = sides_worth_keeping(stops, weights[let_in], price).reshape(2, -1)
            idle = self.snug[:, places] & ~kept
            self.fitted[:, places] = np.where(idle, loose[:, places], self.fitted[:, places])
            self.snug[:, places] = kept

    def bounds(self, margin: float, unseen: int = 0) -> np.ndarray:
        """All the bounds at this `margin`, as if the `unseen` most extreme rows behind each had not been there."""
        at_margin = self.space.moved(self.features, self.edges[unseen], OUTWARD * self.tails * margin)
        # A feature that was never negative gets no negative bound.
        never_negative = self.space.low[self.features] >= 0
        at_margin[LOWER, never_negative] = at_margin[LOWER, never_negative].clip(min=0)

        is_wider = OUTWARD * at_margin > OUTWARD * self.fitted
        # Only a rate is a reason to give up a bound that the search found.
        may_widen = self.settings.false_alarm_rate is not None
        is_drawn_in = self.snug
        if self.in_bursts and unseen:
            # The search takes a burst for many rows and fits its bounds to them, so without those rows they move too.
            is_drawn_in = self.snug | np.isfinite(self.fitted)
        moves = np.where(is_wider, may_widen, is_drawn_in) & (self.tails > 0)
        return np.where(moves, at_margin, self.fitted)

    def margin_for(self, rate: float, rows: np.ndarray) -> float:
        """The least margin that flags `rate` of fresh rows like these `rows`, or that flags as few as any margin.

        A fresh row meets edges that it had no part in, so each row is judged by the next edge in. That still flatters
        the boxes, which were chosen to suit these rows, so the verdicts of the edges after that are averaged in.
        """

        def alarms(margin: float) -> float:
            choices = [self._tables(self.bounds(margin, unseen)) for unseen in range(1, len(self.edges))]
            return float(np.mean([first_rule(rows, tables) == 0 for tables in choices]))

        widest = self.settings.widest_margin
        margins = np.linspace(-widest, widest, ceil(2 * widest / self.settings.leeway) + 1).tolist()
        target = max(rate, alarms(widest))
        return margins[bisect_left(margins, True, key=lambda margin: alarms(margin) <= target)]

    def groups_with(self, bounds: np.ndarray) -> Groups:
        """The envelope and the rules, with these `bounds`."""
        groups = []
        for group, places in zip(self.groups, self.places, strict=True):
            spans = map(tuple, bounds[:, places].T.tolist())
            pairs = zip(group, spans, strict=True)
            groups.append([replace(condition, span=span) if condition.span else condition for condition, span in pairs])
        return groups

    def _tables(self, bounds: np.ndarray) -> Tables:
        return self.tables.with_spans(bounds)


def sides_worth_keeping(stops: np.ndarray, weights: np.ndarray, price: float) -> np.ndarray:
    """Greedily, the sides that each stop more weight than `price`, beyond what those chosen before them stop.

    `stops[side, point]` says whether a side stops a point. The `weights` are whole numbers, so their sums are exact.
    """
    kept = np.zeros(len(stops), bool)
    unstopped = np.ones(len(weights), bool)
    by_point = stops.T.astype(float, order="C")
    gains = weights @ by_point
    while gains.max(initial=0) > price:
        best = gains.argmax()
        newly_stopped = stops[best] & unstopped
        gains -= weights[newly_stopped] @ by_point[newly_stopped]
        unstopped &= ~newly_stopped
        kept[best] = True
    return kept
