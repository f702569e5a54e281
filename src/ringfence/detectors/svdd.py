"""Support vector data description (Tax and Duin, 2004) and the one-class SVM (Schölkopf et al., 2001).

The default Gaussian `gamma` is 4 over the median squared distance between distinct rows. With `nu` or `C` it is halved,
at most twice, while over a tenth of the rows lie on the sphere.

The threshold and `false_alarm_rate_` rest on leave-one-out scores, which come from the one fit. If too many rows lie on
the sphere for that, a second fit holds a fifth of the rows out. The radius is widened by twice the solver's tolerance,
so that rounding never puts a row on the sphere outside it.

A negative example weighs at most `C`, or `NEGATIVE_WEIGHT` over their number if that is more. So one that lies deep
among normal rows may stay inside. Without `nu` or `C`, negative examples raise the scores around them, but the
false-alarm rate still decides what is flagged.

Fitting and scoring take time in proportion to rows times support vectors, of which there are at least `nu` N.
"""

import copy
from typing import Any, ClassVar

import numpy as np

from ringfence._support.parameters import require_choice, require_count, require_range
from ringfence.data.schema import Rows
from ringfence.detectors.base import Detector
from ringfence.detectors.ledger import row_keys
from ringfence.detectors.scaling import finite_medians
from ringfence.detectors.stored import require, stored_array
from ringfence.detectors.svdd_kernel import Expansion, Kernel
from ringfence.detectors.svdd_solver import LARGEST_SET, Problem, Solution, leave_one_out, solve
from ringfence.errors import InputError

KERNELS = ("gaussian", "linear", "polynomial")
SHARPNESS = (4.0, 2.0, 1.0)  # the default gamma, times the median squared distance between rows
DEFAULT_NU = 0.1
DEFAULT_OUTSIDE = 2000  # rows, at most: scoring costs a kernel value for each
NEGATIVE_WEIGHT = 5.0  # what the negative examples may weigh together, beside the normal rows: more bends no further


class _OneClass(Detector):
    """The two methods differ in one term of the dual problem, and in the unit of their scores."""

    holds_training_rows = True
    _stored = ("vectors_", "weights_", "origin_", "gamma_", "level_", "centre_norm_", "tolerance_")
    _is_sphere: ClassVar[bool]

    def __init__(
        self,
        *,
        kernel: str = "gaussian",
        nu: float | None = None,
        C: float | None = None,
        gamma: float | None = None,
        degree: int = 3,
        false_alarm_rate: float = 0.01,
        contamination: float = 0.0,
        scale: str | None = "auto",
        random_state: Any = None,
    ) -> None:
        self.kernel = kernel
        self.nu = nu
        self.C = C
        self.gamma = gamma
        self.degree = degree
        self.false_alarm_rate = false_alarm_rate
        self.contamination = contamination
        self.scale = scale
        self.random_state = random_state

    @property
    def support_vectors_(self) -> np.ndarray:
        """The distinct training rows that have weight, encoded and scaled: first the numbers, in the table's order."""
        vectors = self.vectors_ + self.origin_
        numbers = np.argsort(self.encoding_.numeric)
        return np.c_[vectors[:, numbers], vectors[:, len(numbers) :]]

    def places(self, X: Rows) -> np.ndarray:
        """Whether each row is "inside", "on" or "outside" the boundary. Support vectors are on it or outside."""
        scores = self.anomaly_score(X)
        band = self.tolerance_ * (4 if self._is_sphere else 2)
        return np.select([scores > 0, scores >= -band], ["outside", "on"], "inside")

    def _require_valid_params(self) -> None:
        require_choice("kernel", self.kernel, KERNELS)
        require_count("degree", self.degree, most=10)
        if self.nu is not None and self.C is not None:
            raise InputError("Give nu or C, not both: with N rows, C is 1 / (nu N).")
        if self.nu is not None:
            require_range("nu", self.nu, 0, 1)
        if self.C is not None:
            require_range("C", self.C, 0)
        if self.gamma is not None:
            require_range("gamma", self.gamma, 1e-300, 1e300)

    def _own_threshold(self) -> float | None:
        return None if self.nu is None and self.C is None else 0.0

    def _fit_and_score(self, points: np.ndarray, negatives: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Leaving out a row without weight changes nothing, so only the support vectors' scores need correcting."""
        problem, solution, distinct, twins = self._solve(points, negatives)
        if problem.is_free(solution.weights).sum() > LARGEST_SET:
            # Too many rows lie on the sphere to invert their kernel matrix, and so enough to hold a fifth out.
            held = rng.random(len(points)) < 0.2
            other = copy.copy(self)
            scores = np.full(len(points), np.nan)
            other._solve(points[~held], negatives)
            scores[held] = other._score(points[held])
            return scores
        shed = (solution.weights - problem.upper * (1 - 1 / twins)).clip(0)  # what a row's twins cannot take over
        return self._margin(solution.reach + leave_one_out(problem, solution, shed))[distinct]

    def _solve(self, points: np.ndarray, negatives: np.ndarray) -> tuple[Problem, Solution, np.ndarray, np.ndarray]:
        """Fit. Equal rows count as one with more room: also gives which one each point is, and how many each holds."""
        most = self._most_weight(len(points))
        # Where any origin gives the same answer, one amid the points gives it most precisely.
        movable = self.kernel == "gaussian" or (self._is_sphere and self.kernel == "linear")
        self.origin_ = finite_medians(points[:: len(points) // 1024 + 1].T) * movable
        points, distinct, twins = _merge_twins(self._moved(points))
        for gamma in self._gammas(points):
            self.gamma_ = float(gamma)
            kernel = self._kernel()
            with np.errstate(over="ignore"):
                if not kernel.diagonal(points).max() < 1e150:
                    raise InputError(
                        f'The {self.kernel} kernel overflows on these rows. Give scale="auto" or a lower gamma.'
                    )
            problem = Problem(kernel, points, self._linear_term(points), np.zeros(len(points)), most * twins)
            solution = solve(problem)
            # A sphere rejects about as many fresh rows as lie on it or outside, so a crowded one is too tight.
            if problem.is_free(solution.weights).sum() <= max(len(distinct) // 10, 30):
                break

        if len(negatives):
            negatives = self._moved(negatives)
            # They must clear the boundary by a hair; or, where the threshold lies further out, by as much as any row.
            clearance = 5 * solution.tolerance
            if self._own_threshold() is None:
                clearance += solution.reach.max() - solution.level
            least = np.full(len(negatives), -max(most, NEGATIVE_WEIGHT / len(negatives)))
            more = negatives, self._linear_term(negatives) - clearance, least, np.zeros(len(negatives))
            problem = Problem(kernel, *map(np.concatenate, zip(problem[1:], more, strict=True)))
            solution = solve(problem)
            twins = np.r_[twins, np.ones(len(negatives))]

        support = solution.weights != 0
        self.vectors_ = problem.points[support]
        self.weights_ = solution.weights[support]
        self.centre_norm_ = float(solution.centre_norm)
        self.tolerance_ = float(solution.tolerance)
        self.level_ = float(solution.level + 2 * solution.tolerance)  # so that no rounding puts a row on it outside
        self._expansion = Expansion(kernel, self.vectors_, self.weights_)
        return problem, solution, distinct, twins

    def _moved(self, points: np.ndarray) -> np.ndarray:
        return (points - self.origin_).clip(-1e100, 1e100)  # so that squares are finite

    def _gammas(self, points: np.ndarray) -> list[float]:
        """The gammas to try on these distinct points, in order."""
        if self.gamma is not None or self.kernel == "linear":
            return [self.gamma or 1.0]
        sample = points[:: len(points) // 256 + 1]
        if self.kernel == "polynomial":
            return [1 / (np.median((sample**2).sum(axis=1)) or 1.0)]
        squares = np.concatenate([((sample[:row] - sample[row]) ** 2).sum(axis=1) for row in range(len(sample))])
        typical = np.median(squares).clip(1e-300, 1e300) if len(squares) else 1.0
        return [sharpness / typical for sharpness in SHARPNESS[: 1 if self._own_threshold() is None else None]]

    def _most_weight(self, count: int) -> float:
        """C. More than `count` acts as none: the weights of normal rows add up to 1 and the negative examples'."""
        if self.C is None:
            nu = min(DEFAULT_NU, DEFAULT_OUTSIDE / count) if self.nu is None else self.nu
            return 1 / max(nu * count, 1 / count)
        if self.C * count < 1 - 1e-12:
            raise InputError(f"With {count:,} rows, C must be at least 1/{count}, but is {self.C!r}. Or give nu.")
        return min(self.C, count)

    def _kernel(self) -> Kernel:
        if self.kernel == "polynomial":
            return Kernel(self.gamma_, int(self.degree), 1.0)
        return Kernel(self.gamma_) if self.kernel == "gaussian" else Kernel(1.0, 1)

    def _linear_term(self, points: np.ndarray) -> np.ndarray:
        kernel = self._kernel()
        return kernel.diagonal(points) if self._is_sphere or not kernel.degree else np.zeros(len(points))

    def _margin(self, reach: np.ndarray) -> np.ndarray:
        return (reach - self.level_) * (1.0 if self._is_sphere else 0.5)

    def _score(self, points: np.ndarray) -> np.ndarray:
        points = self._moved(points)
        with np.errstate(over="ignore", invalid="ignore"):
            scores = self._margin(self._linear_term(points) - 2 * self._expansion(points))
        return np.where(np.isfinite(scores), scores, 1e300)  # a polynomial can overflow, and only far outside

    def _restore(self, width: int) -> None:
        vectors = stored_array(self.vectors_, np.float64, None, width)
        weights = stored_array(self.weights_, np.float64, len(vectors))
        numbers = [self.gamma_, self.level_, self.centre_norm_, self.tolerance_]
        require(len(vectors) and all(isinstance(number, float) for number in numbers) and self.gamma_ > 0)
        parts = vectors, weights, stored_array(self.origin_, np.float64, width), np.array(numbers)
        require(all(np.isfinite(part).all() for part in parts))
        self._expansion = Expansion(self._kernel(), vectors, weights)


class SVDD(_OneClass):
    """The smallest sphere, in a kernel's space, around the normal rows. The score is distance² less radius².

    Give `nu` (about the share of training rows left outside; 0 for none) or `C` (1 / (nu N)), and the sphere is the
    threshold; `false_alarm_rate_` is then the share of held-out rows that it rejects, which can be far above `nu`.
    Give neither, and the threshold follows `false_alarm_rate`.

    `kernel` is "gaussian", "linear" or "polynomial", `(gamma x·y + 1) ** degree`. Without `gamma`, it is set from
    the distances between the rows. In `fit(X, y)`, rows whose `y` is True or -1 are known anomalies, which the
    sphere is pressed to leave out. It wants clean training rows: otherwise, give `contamination`.

    After fitting: `radius_`, `gamma_`, `support_vectors_` (distinct, and in scaled units), `weights_`, `places(X)`.

    >>> corners = np.array([[0.0, 0.0], [6.0, 0.0], [0.0, 8.0], [2.0, 2.0]])
    >>> sphere = SVDD(kernel="linear", nu=0, scale=None).fit(corners)
    >>> round(sphere.radius_, 2), sphere.places(np.array([[0.0, 8.0], [2.0, 2.0], [7.0, 8.0]])).tolist()
    (5.0, ['on', 'inside', 'outside'])
    """

    name = "svdd"
    _is_sphere = True

    @property
    def radius_(self) -> float:
        """The sphere's radius, in the kernel's space."""
        return float(np.sqrt(max(self.level_ + self.centre_norm_, 0)))


class OneClassSVM(_OneClass):
    """The plane, in a kernel's space, that parts the normal rows from the origin by the widest margin.

    It takes the parameters of `SVDD`, and with the Gaussian kernel has the same boundary. The score is
    `rho - Σ weights_ K(x, support_vectors_)`, with weights that add up to 1.

    >>> rows = np.random.default_rng(0).normal(size=(500, 2))
    >>> OneClassSVM(nu=0.05).fit(rows).is_anomaly(np.array([[0.0, 0.5], [4.0, 4.0]])).tolist()
    [False, True]
    """

    name = "ocsvm"
    _is_sphere = False

    def _require_valid_params(self) -> None:
        super()._require_valid_params()
        if self.kernel != "gaussian" and self.scale is not None:
            raise InputError(
                f"A {self.kernel} one-class SVM parts the rows from the origin, but scaling centres them on it. "
                "Give scale=None, or use SVDD."
            )


def _merge_twins(points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct points in their order, which of them each point is, and how often each occurs."""
    _, first, distinct, twins = np.unique(row_keys(points), return_index=True, return_inverse=True, return_counts=True)
    order = np.argsort(first)
    return points[first[order]], np.argsort(order)[distinct], twins[order]
