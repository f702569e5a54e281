"""Which rows of a table with anomalies in it are fit to learn from.

Anomalies come in crowds: a flood is many flows that are alike, and each would vouch for the others. But a crowd is
only a small share of the table, so the distance to the row of about that rank reaches past it.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ringfence._support.parallel import map_blocks
from ringfence.data.schema import Schema
from ringfence.detectors.encoding import Encoding
from ringfence.detectors.neighbours import Neighbours

View = Callable[[np.ndarray], np.ndarray]  # from rows of a matrix to points

MOST_PAIRS = 2 * 10**9
RANK = 80  # a sample with this many anomalies ranks well enough
CROWD = 2 / 3  # of the contamination; a higher rank would make more of the small normal groups look remote
BENT_SHARE = 0.1

_CROWD_RANK = 20  # A sample in which the largest crowd has this many rows ranks well enough.
_PILOT_ROWS = 2048
_COMPANY = 3  # A row's nearest others, which vouch for it.
_CANDIDATES = 4  # times the share: the most remote rows, among which the rest of a group is sought
_HUDDLE = 0.4  # of the share: the largest group that counts for its gap alone, without extreme values
_FEWEST_RANK = 7  # This reaches past the smallest group that could earn a rule.
_LEAST_GAP = 0.5  # standard deviations. In one or two columns, the rows of any tail have gaps between them.


class Remote(NamedTuple):
    """The remote `rows` of a table, as a mask, and those of them that are `lonely`: nothing vouches for them anyway."""

    rows: np.ndarray
    lonely: np.ndarray


def ordinary_rows(
    matrix: np.ndarray, schema: Schema, contamination: float, scaled: bool, rng: np.random.Generator
) -> np.ndarray:
    """A mask of all rows but the `contamination` share that is most remote."""
    encoding = Encoding.fit(matrix, schema, scaled)[0]
    size = int(min(RANK / contamination, max(MOST_PAIRS / len(matrix), 2000), len(matrix)))
    sample = matrix[rng.choice(len(matrix), size, replace=False)]
    view = _by_range(encoding, sample) if scaled else lambda rows: encoding.points(rows, raw=True)
    distances = _distance_at_rank(matrix, sample, view, int(CROWD * contamination * size) + 2, contamination)
    return ~_highest(distances, contamination)


def remote_rows(matrix: np.ndarray, schema: Schema, share: float, rng: np.random.Generator) -> Remote:
    """The groups of at most `share` of the rows that lie far from all the rest. A clean table has few."""
    if share * len(matrix) <= _COMPANY:
        return Remote(np.zeros(len(matrix), bool), np.zeros(len(matrix), bool))
    encoding = Encoding.fit(matrix, schema, scaled=True)[0]
    size = int(min(_CROWD_RANK / share, MOST_PAIRS / len(matrix), len(matrix)))
    sample = matrix[rng.choice(len(matrix), size, replace=False)]
    # One view finds the rows with extreme values, and the other those with usual values in unusual company.
    points = encoding.points(matrix)
    wanted = _CANDIDATES * share
    extremeness = _distance_at_rank(matrix, sample, _by_range(encoding, sample), int(share * size) + 1, wanted)
    huddle_rank = max(_FEWEST_RANK, int(_HUDDLE * share * size) + 1)
    to_the_rest = _distance_at_rank(points, encoding.points(sample), lambda rows: rows, huddle_rank, wanted)

    is_apart = _highest(to_the_rest, wanted)
    candidates = np.flatnonzero(is_apart | _highest(extremeness, wanted))
    everyone = Neighbours(points)
    distances, nearest = everyone.nearest(points[candidates], _COMPANY + 1)
    to_company = np.zeros(len(matrix))
    to_company[candidates] = distances[:, -1]
    usual = everyone.nearest(encoding.points(sample), _COMPANY + 1)[0][:, -1]

    gaps = np.where(is_apart, to_the_rest - to_company, 0)
    remote = _highest(extremeness, share) | _in_huddles(gaps, usual, share)
    for _ in range(_COMPANY):  # One row that is left of a group would vouch for all its like.
        remote[candidates] |= remote[nearest[:, 1:]].sum(axis=1) * 2 > _COMPANY
    return Remote(remote, remote & (to_company > np.quantile(usual, max(0, 1 - 2 * share))))


def _in_huddles(gaps: np.ndarray, usual: np.ndarray, share: float) -> np.ndarray:
    """The rows that are much nearer to a few others than to the rest, given the `usual` distances to a row's company.

    Where many rows are, small groups are the nature of the table, and only those with the widest gaps are in doubt.
    """
    huddled = gaps > max(_LEAST_GAP, np.quantile(usual, 0.97))
    return huddled if huddled.mean() <= 1.5 * share else huddled & _highest(gaps, share / 2)


def _by_range(encoding: Encoding, sample: np.ndarray) -> View:
    """Columns count by their range: by their variance, any rare flag would outweigh a crowd.

    Uncompressed tails set crowds apart best, and the compressed ones keep one wild value from flattening its column.
    """
    bent_spans = np.maximum(np.ptp(encoding.points(sample), axis=0), 1.0)

    def view(rows: np.ndarray) -> np.ndarray:
        straight = encoding.points(rows, raw=True) / encoding.axes[:, 2]
        return np.hstack([straight, encoding.points(rows) * (BENT_SHARE / bent_spans)])

    return view


def _distance_at_rank(matrix: np.ndarray, sample: np.ndarray, view: View, rank: int, share: float) -> np.ndarray:
    """Each row's distance to its `rank`-th nearest in `sample`. Only the highest `share` of them need be exact."""
    index = Neighbours(view(sample))

    def distances(rows: np.ndarray, enough: float) -> np.ndarray:
        def search(block: slice) -> np.ndarray:
            return index.nearest(view(rows[block]), rank, enough)[0][:, -1].copy()

        return np.concatenate(map_blocks(search, len(rows), 1024))

    if len(matrix) < 4 * _PILOT_ROWS:
        return distances(matrix, 0.0)
    # A few rows suggest a distance that is well below that share's. A search may stop once it is within that.
    pilot = distances(matrix[:: len(matrix) // _PILOT_ROWS], 0.0)
    enough = np.quantile(pilot, max(0, 1 - 2 * share - 0.01), method="lower") * (1 - 1e-9)
    found = distances(matrix, enough)
    return found if (found > enough).sum() > share * len(matrix) + 1 else distances(matrix, 0.0)


def _highest(values: np.ndarray, share: float) -> np.ndarray:
    """A mask of the highest values, at most `share` of all."""
    return values > np.sort(values)[-1 - min(int(share * len(values)), len(values) - 1)]
