"""The dual problem that SVDD and the one-class SVM share.

    maximise  w·linear - w·K·w   with  Σ w = 1  and  lower <= w <= upper

A normal row has a weight from 0 to C, and a negative example one from -C to 0. The gradient, `linear - 2 K w`, is a
row's *reach*: for SVDD, its squared distance from the centre, less a constant. At the optimum there is a *level* that
no row whose weight could rise is above, and no row whose weight could fall is below.

Few rows end with any weight. So each round solves exactly on a working set of the rows that break that condition
most, and then updates the reach of all. Memory is one working set's kernel matrix, however many rows there are.
"""

import logging
from typing import NamedTuple

import numpy as np

from ringfence._support.parallel import kernel as compiled
from ringfence._support.progress import Advance, task
from ringfence.detectors.svdd_kernel import Expansion, Kernel

TOLERANCE = 1e-5  # of the sphere's own scale
LARGEST_SET = 4096  # rows: a kernel matrix of 134 MB
_WORTH_A_TRIAL = 8000  # rows from which it pays to solve for a sample first
_STEPS_A_ROW = 100
_PATIENCE = 20  # rounds in which the gap does not narrow

log = logging.getLogger(__name__)


class Problem(NamedTuple):
    kernel: Kernel
    points: np.ndarray
    linear: np.ndarray
    lower: np.ndarray
    upper: np.ndarray

    def is_free(self, weights: np.ndarray) -> np.ndarray:
        """Which weights are at neither bound. Their rows are on the sphere."""
        return (self.lower < weights) & (weights < self.upper)


class Solution(NamedTuple):
    weights: np.ndarray
    reach: np.ndarray
    level: float
    centre_norm: float  # w·K·w
    tolerance: float  # on `reach`


def solve(problem: Problem) -> Solution:
    """The optimum, to within `TOLERANCE`. It involves no chance."""
    with task("Fitting the boundary", 1.0) as advance:
        return _iterate(problem, advance)


def _iterate(problem: Problem, advance: Advance) -> Solution:
    kernel, points, linear, lower, upper = problem
    weights = _outermost(problem)
    support = weights != 0
    reach = linear - 2 * Expansion(kernel, points[support], weights[support])(points)
    narrowest = np.inf
    stalled = 0
    done = 0.0
    while True:
        rising = np.flatnonzero(weights < upper)
        falling = np.flatnonzero(weights > lower)
        floor = reach[falling].min()
        ceiling = reach[rising].max() if len(rising) else floor
        centre_norm = weights @ (linear - reach) / 2
        tolerance = _tolerance(problem, weights, ceiling, centre_norm)
        gap = ceiling - floor
        narrowest, stalled = (gap, 0) if gap < 0.9 * narrowest else (narrowest, stalled + 1)
        progress = np.clip(1 - np.log(max(gap / tolerance, 1)) / -np.log(TOLERANCE), done, 1)
        advance(progress - done)
        done = progress
        if gap <= tolerance:
            break
        if stalled > _PATIENCE + 4 * np.count_nonzero(weights) // LARGEST_SET:
            log.warning("The sphere was fitted %.0f times less precisely than intended.", gap / tolerance)
            break

        rows = _working_set(reach, rising, falling, np.flatnonzero(problem.is_free(weights)))
        new_weights, new_reach = weights[rows], reach[rows]
        matrix = kernel.matrix(points[rows], points[rows])
        goal = max(tolerance / 2, gap / 1000)
        bounds = lower[rows], upper[rows]
        _optimise_pairs(matrix, matrix.diagonal().copy(), *bounds, goal, new_weights, new_reach)
        del matrix
        change = new_weights - weights[rows]
        if change.any():
            reach -= 2 * Expansion(kernel, points[rows[change != 0]], change[change != 0])(points)
        weights[rows], reach[rows] = new_weights, new_reach
    return Solution(weights, reach, max(ceiling, (ceiling + floor) / 2), centre_norm, tolerance)


def leave_one_out(problem: Problem, solution: Solution, shed: np.ndarray) -> np.ndarray:
    """How much further beyond the level each row would reach if it had to shed that much weight.

    The rows on the sphere take the weight over. While they stay the same rows, the answer is exactly twice the
    weight times the row's squared distance from their affine hull (Vapnik and Chapelle's *span*, 2000).
    """
    kernel = problem.kernel
    points = problem.points
    free = problem.is_free(solution.weights)
    # Where few rows are on the sphere, the nearest others would join them.
    hull = np.argsort(np.where(free, -1, abs(solution.reach - solution.level)))[: max(free.sum(), 3)]
    size = len(hull)
    bordered = np.ones((size + 1, size + 1))
    bordered[:size, :size] = kernel.matrix(points[hull], points[hull])[:, :size]
    bordered[range(size), range(size)] += solution.tolerance * 1e-3  # rows on the sphere may be linearly dependent
    bordered[size, size] = 0
    inverse = np.linalg.inv(bordered)
    spans = np.zeros(len(points))
    is_other = shed != 0
    is_other[hull] = False
    others = np.flatnonzero(is_other)
    for rows in np.array_split(others, len(others) // 1024 + 1):
        values = np.c_[kernel.matrix(points[rows], points[hull])[:, :size], np.ones(len(rows))]
        spans[rows] = kernel.diagonal(points[rows]) - np.einsum("ij,ij->i", values @ inverse, values)
    spans[hull] = 1 / inverse.diagonal()[:size] if size > 1 else 0
    return 2 * shed * spans.clip(0)


def _outermost(problem: Problem) -> np.ndarray:
    """A first guess: all weight on the rows that reach furthest, as a sample of them sees it."""
    kernel, points, linear, lower, upper = problem
    if len(points) > _WORTH_A_TRIAL:
        sample = np.flatnonzero(upper)[::8]
        room = upper[sample] * (upper.sum() / upper[sample].sum())
        guess = _iterate(Problem(kernel, points[sample], linear[sample], lower[sample], room), lambda _: None).weights
        sample, guess = sample[guess > 0], guess[guess > 0]
    else:
        sample = np.flatnonzero(upper)[:: len(points) // 128 + 1]
        guess = np.full(len(sample), 1 / len(sample))
    order = np.argsort(2 * Expansion(kernel, points[sample], guess)(points) - linear)
    # With little or no slack, one row could hold it all; spread over more, it is nearer the answer.
    room = np.minimum(upper, max(1 / 16, 1 / np.count_nonzero(upper)))
    room = (room if room.sum() >= 1 else upper)[order]
    weights = np.zeros(len(points))
    left = 1 - (room.cumsum() - room)
    dust = 1e-9 * room[room > 0].min()
    weights[order] = np.where(left > room - dust, room, np.where(left < dust, 0, left))
    return weights


def _tolerance(problem: Problem, weights: np.ndarray, level: float, centre_norm: float) -> float:
    """A wide kernel gives a tiny sphere; a narrow one gives a sphere that even the furthest row is barely outside."""
    radius_squared = abs(level + centre_norm)
    scale = radius_squared if problem.kernel.degree else min(radius_squared, 2 * centre_norm)
    rounding = 1e-12 * (abs(weights) @ problem.kernel.diagonal(problem.points))
    return max(TOLERANCE * scale, rounding, 1e-300)


def _working_set(reach: np.ndarray, rising: np.ndarray, falling: np.ndarray, free: np.ndarray) -> np.ndarray:
    """The rows on the sphere, those that most want more weight, and those that most want less.

    The most eager rows crowd together, and all weight would swing to their corner. So the ranks are thinned out.
    """
    free = free if len(free) <= LARGEST_SET * 3 // 4 else free[:0]
    least_side = min(max(len(reach) // 20, 48), 128)  # Where rows are few, a round costs less than a large matrix.
    side = min(max(len(falling) // 2, least_side), (LARGEST_SET - len(free)) // 2)
    chosen = [free]
    is_bound = np.ones(len(reach), bool)
    is_bound[free] = False
    for rows, others, sign in ((rising, falling, -1), (falling, rising, 1)):
        rows = rows[is_bound[rows]]
        eager = int((sign * reach[rows] < (sign * reach[others]).max()).sum())
        depth = min(max(eager, side), len(rows))
        ranks = np.arange(min(side, depth))
        ranks += ((depth - len(ranks)) * (ranks / side) ** 6).astype(int)
        chosen.append(rows[np.argsort(sign * reach[rows])[ranks]])
    return np.unique(np.concatenate(chosen))


@compiled
def _optimise_pairs(
    matrix: np.ndarray,
    diagonal: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    goal: float,
    weights: np.ndarray,
    reach: np.ndarray,
) -> None:
    """Sequential minimal optimisation: move weight to the row that reaches furthest, from the row that gains most."""
    size = len(weights)
    for _ in range(_STEPS_A_ROW * size):
        taker = 0
        ceiling = -np.inf
        for row in range(size):
            candidate = reach[row] if weights[row] < upper[row] else -np.inf
            if candidate > ceiling:
                taker, ceiling = row, candidate
        giver = 0
        gain = 0.0
        cost = 1.0
        gap = 0.0
        for row in range(size):
            lead = ceiling - reach[row] if weights[row] > lower[row] else 0.0
            curvature = max(diagonal[taker] + diagonal[row] - 2 * matrix[taker, row], goal * 1e-6)
            gap = max(gap, lead)
            if lead * abs(lead) * cost > gain * curvature:
                giver = row
                gain = lead * lead
                cost = curvature
        if gap <= goal:
            return
        room = upper[taker] - weights[taker]
        stock = weights[giver] - lower[giver]
        step = min((ceiling - reach[giver]) / (2 * cost), room, stock)
        weights[taker] = upper[taker] if step >= room * (1 - 1e-9) else weights[taker] + step
        weights[giver] = lower[giver] if step >= stock * (1 - 1e-9) else weights[giver] - step
        for row in range(size):
            reach[row] -= 2 * step * (matrix[taker, row] - matrix[giver, row])
