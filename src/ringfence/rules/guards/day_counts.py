"""How many rows so far have had the same key, on the same day or within a few days of it."""

import numpy as np

# A row is remembered as a *mark*: its key, with this many bits replaced by its day. Marks of one key on nearby days are
# then near each other, and the other bits still tell millions of keys apart.
_DAY_BITS = 18
_DAYS = 1 << _DAY_BITS
FURTHEST_DAY = _DAYS // 2 - 100  # from 1970, either way
# Beyond this many rows, of 8 bytes each, the earliest are forgotten.
_MOST_REMEMBERED = 50_000_000


class DayCounts:
    """Counts within `reach` days on either side, so that rows may come in any order."""

    def __init__(self, reach: int) -> None:
        self._reach = reach
        self._runs: list[np.ndarray] = []  # sorted; each is at least twice as long as the next

    def add(self, keys: np.ndarray, days: np.ndarray) -> np.ndarray:
        """For each row, its count among itself and the rows before it. `keys` are well-mixed 64-bit hashes."""
        short_keys = (keys >> (_DAY_BITS + 1)).astype(np.int64)  # One more bit is dropped for the sign.
        marks = (short_keys << _DAY_BITS) + days + _DAYS // 2
        order = np.argsort(marks)
        marks = marks[order]
        counts = self._among_themselves(marks, order)
        for run in self._runs:
            counts += np.searchsorted(run, marks + self._reach, "right") - np.searchsorted(run, marks - self._reach)
        self._remember(marks)
        in_order = np.empty_like(counts)
        in_order[order] = counts
        return in_order

    def _among_themselves(self, marks: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Each mark's count within this batch. The `marks` are sorted, and `rows` has the number of each one's row."""
        counts = np.ones(len(marks), np.int64)
        is_near = np.diff(marks, append=marks[-1:] + self._reach + 1) <= self._reach
        shared = np.flatnonzero(is_near | np.roll(is_near, 1))
        # With the wide gaps closed up, a mark and a row's number fit in one integer.
        small = np.diff(marks[shared], prepend=marks[:1]).clip(max=self._reach + 1).cumsum()
        places = small * len(marks) + rows[shared]
        ordered = np.sort(places)
        counts[shared] = 0
        for offset in range(-self._reach, self._reach + 1):
            up_to_this_row = np.searchsorted(ordered, places + offset * len(marks), "right")
            counts[shared] += up_to_this_row - np.searchsorted(ordered, (small + offset) * len(marks))
        return counts

    def _remember(self, marks: np.ndarray) -> None:
        while self._runs and len(self._runs[-1]) < 2 * len(marks) <= _MOST_REMEMBERED // 4:
            marks = np.sort(np.concatenate([self._runs.pop(), marks]))
        self._runs.append(marks)
        while sum(map(len, self._runs[1:])) > _MOST_REMEMBERED:
            del self._runs[0]
