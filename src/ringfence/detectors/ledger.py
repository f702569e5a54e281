"""The out-of-sample scores of training rows, looked up by the rows' content."""

from typing import NamedTuple

import numpy as np

from ringfence._support.parallel import kernel, map_blocks

_ROWS_IN_TURN = 32


class Ledger(NamedTuple):
    keys: np.ndarray
    scores: np.ndarray

    @classmethod
    def of(cls, matrix: np.ndarray, scores: np.ndarray) -> Ledger:
        """Equal rows take the score of the first."""
        keys, first = np.unique(row_keys(matrix), return_index=True)
        return cls(keys, scores[first])

    def look_up(self, matrix: np.ndarray) -> np.ndarray:
        """Each row's score, or NaN if it is not listed."""
        if not len(self.keys):
            return np.full(len(matrix), np.nan)
        keys = row_keys(matrix)
        places = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        return np.where(self.keys[places] == keys, self.scores[places], np.nan)


def row_keys(matrix: np.ndarray) -> np.ndarray:
    """A 64-bit hash of each row. Model files hold these, so it must not change with any library's version."""
    keys = np.empty(len(matrix), np.uint64)
    map_blocks(lambda block: _hash(matrix[block], matrix[block].view(np.uint64), keys[block]), len(matrix), 8192)
    return keys


@kernel
def _hash(matrix: np.ndarray, bits: np.ndarray, keys: np.ndarray) -> None:
    for row in range(len(matrix)):
        keys[row] = 1
    # Each step of a hash waits for the one before, so several rows take their steps in turn.
    for first in range(0, len(matrix), _ROWS_IN_TURN):
        for column in range(matrix.shape[1]):
            for row in range(np.uint64(first), np.uint64(min(first + _ROWS_IN_TURN, len(matrix)))):
                value = matrix[row, column]  # Zero and NaN each have several spellings.
                key = keys[row] + (bits[row, column] if abs(value) > 0 else np.uint64(1 if value == 0 else 2))
                for _ in range(2):
                    key = (key ^ (key >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
                keys[row] = key
