"""The search for a box, of at most three columns, that holds far more new rows than the past explains.

It is a beam search on histograms. A box is rated by the likelihood ratio of its new and past rows, but each of its
conditions is chosen by a linear gain, `rows - price * expected`, for which a running sum finds the best interval.
"""

from copy import copy
from typing import NamedTuple

import numpy as np

from ringfence._support.parallel import kernel
from ringfence.triage.bins import BINS, Column
from ringfence.triage.options import Options, Test

MOST_COLUMNS = 3
PRICE = 5.0  # A box grows as long as it gains so many rows for each one that is expected.
_SEARCH_PRICES = (1.5, 4.0, 12.0)  # On the way there, wider and narrower boxes are tried too.
_BEAM = 6
_FINALISTS = 3
_POLISHES = 2
_BOUND_COST = 0.04  # Each bound on a number costs this share of a box's worth, so ports and categories win close races.
# Each bound or listed value was chosen from about `BINS / 2`, which gives this much evidence by luck alone.
_CHOICE_COST = float(np.log(BINS / 2))


class Box(NamedTuple):
    """Some tests, with the number of `new` and `past` rows that pass them all."""

    tests: tuple[Test, ...]
    new: int
    past: int


class Search:
    """Looks for boxes among the rows that have not been removed."""

    def __init__(self, columns: list[Column], past_rows: int) -> None:
        self.is_nominal = np.array([column.feature.is_nominal for column in columns])
        self._most_values = np.array([column.most_values for column in columns])
        self._by_column = np.array([column.bins for column in columns])
        self._by_row = np.ascontiguousarray(self._by_column.T)
        self._past_rows = past_rows
        self.remaining = np.ones(len(self._by_row), bool)
        self._totals = self._histograms(self.remaining)

    @property
    def sizes(self) -> tuple[int, int]:
        """How many new and past rows remain."""
        past, new = self._totals[:, 0].sum(axis=1)
        return int(new), int(past)

    def inside(self, tests: tuple[Test, ...]) -> np.ndarray:
        """For each row, whether it remains and passes the tests."""
        inside = self.remaining.copy()
        for test in tests:
            inside &= test.allowed.take(self._by_column[test.column])
        return inside

    def remove(self, box: Box) -> None:
        inside = self.inside(box.tests)
        self._totals = self._totals - self._histograms(inside)
        self.remaining &= ~inside

    def best_box(self, guides: np.ndarray | None = None) -> Box:
        """With `guides`, a mask of rows, the beam follows just those. The box still counts all the rows.

        A small crowd hardly shows in any one column, so that the beam has nothing to follow. Among alerts it does.
        """
        guided = self
        if guides is not None:
            guided = copy(self)
            guided.remaining = self.remaining & guides
            guided._totals = self._histograms(guided.remaining)
        polished = [self._polished(box.tests) for box in guided._finalists()]
        return max(polished, key=self._worth)

    def _finalists(self) -> list[Box]:
        beam = [Box((), *self.sizes)]
        seen = list[Box]()
        for _ in range(MOST_COLUMNS):
            narrower = [child for box in beam for child in self._narrowed(box.tests)]
            beam = self._best(narrower, _BEAM)
            seen += beam
        return self._best(seen, _FINALISTS)

    def evidence(self, new: np.ndarray | int, past: np.ndarray | int) -> np.ndarray:
        """The log-likelihood ratio of a box's rows being new more often than all rows are; 0 if they are not."""
        all_new, all_past = self.sizes
        ratio = _fit(new, past) + _fit(all_new - new, all_past - past) - _fit(all_new, all_past)
        return np.where(new * all_past > past * all_new, ratio, 0)

    def luck(self, tests: tuple[Test, ...]) -> float:
        """The logarithm of the number of boxes as complex as this one. Evidence of about so much comes by chance."""
        width = len(self.is_nominal)
        return sum(np.log(width / number) + test.choices * _CHOICE_COST for number, test in enumerate(tests, 1))

    def _best(self, boxes: list[Box], most: int) -> list[Box]:
        """Those with the most evidence. Boxes with the same counts are nearly always the same rows, so one stays."""
        if not boxes:
            return []
        new, past = np.array([(box.new, box.past) for box in boxes]).T
        rating = self.evidence(new, past) * [self._plainness(box.tests) for box in boxes]
        rating -= [self.luck(box.tests) for box in boxes]
        distinct: dict[tuple[int, int], Box] = {}
        for at in np.argsort(-rating, kind="stable"):
            distinct.setdefault((new[at], past[at]), boxes[at])
        return list(distinct.values())[:most]

    def _narrowed(self, tests: tuple[Test, ...]) -> list[Box]:
        """The best boxes that one more test makes, each on another column."""
        options = self._options(tests, _SEARCH_PRICES)
        rating = self._net(self.evidence(options.new, options.past), options)
        rating[:, [test.column for test in tests]] = -np.inf
        columns = np.argsort(-rating.max(axis=0), kind="stable")[: min(_BEAM, len(self.is_nominal) - len(tests))]
        return [_with(tests, options, int(rating[:, column].argmax()), column) for column in columns]

    def _polished(self, tests: tuple[Test, ...]) -> Box:
        """The box after each test in turn has given way to the one, or none, that is worth most beside the others."""
        box = Box(tests, 0, 0)
        for _ in range(_POLISHES):
            before = box
            for _ in before.tests:
                box = self._with_best_test(box.tests[1:])
            if len(box.tests) < MOST_COLUMNS:
                box = self._with_best_test(box.tests)
            if (box.new, box.past) == (before.new, before.past):
                break
        return box

    def _with_best_test(self, tests: tuple[Test, ...]) -> Box:
        options = self._options(tests, (PRICE,))
        worth = self._net(self.gain(options.new, options.past), options)
        worth[:, [test.column for test in tests]] = -np.inf
        best = _with(tests, options, *divmod(int(worth.argmax()), worth.shape[1]))
        if not tests:
            return best
        plain = Box(tests, *options.totals)
        return max(plain, best, key=self._worth) if np.isfinite(worth.max()) else plain

    def gain(self, new: np.ndarray | int, past: np.ndarray | int, price: float = PRICE) -> np.ndarray:
        all_new, all_past = self.sizes
        return np.asarray(new - price * past * all_new / all_past)

    def _net(self, rating: np.ndarray, options: Options) -> np.ndarray:
        """The options' ratings, less what their choices cost."""
        return rating * (1 - _BOUND_COST * options.choices * ~self.is_nominal) - options.choices * _CHOICE_COST

    def _worth(self, box: Box) -> float:
        return float(self.gain(box.new, box.past)) * self._plainness(box.tests) - self.luck(box.tests)

    def _plainness(self, tests: tuple[Test, ...]) -> float:
        return 1 - _BOUND_COST * sum(test.choices for test in tests if not self.is_nominal[test.column])

    def _options(self, tests: tuple[Test, ...], prices: tuple[float, ...]) -> Options:
        past, new = self._histograms(self.inside(tests)) if tests else self._totals
        return Options(new, past, np.array([self.gain(new, past, price) for price in prices]), self._most_values)

    def _histograms(self, inside: np.ndarray) -> np.ndarray:
        """Counts by side (past, new), column and bin."""
        return _counted(self._by_row, inside, self._past_rows)


@kernel
def _counted(bins: np.ndarray, inside: np.ndarray, past_rows: int) -> np.ndarray:
    rows, width = bins.shape
    counts = np.zeros((2, width, BINS), np.int64)
    for row in range(rows):
        if inside[row]:
            side = int(row >= past_rows)
            for column in range(width):
                counts[side, column, bins[row, column]] += 1
    return counts


def _with(tests: tuple[Test, ...], options: Options, option: int, column: int) -> Box:
    new = options.new[option, column]
    past = options.past[option, column]
    return Box((*tests, options.test(option, column)), int(new), int(past))


def _fit(new: np.ndarray | int, past: np.ndarray | int) -> np.ndarray:
    """The log-likelihood of so many new and past rows, at the share that fits them best."""
    return _times_log(new) + _times_log(past) - _times_log(new + past)


def _times_log(count: np.ndarray | int) -> np.ndarray:
    return count * np.log(np.maximum(count, 1))
