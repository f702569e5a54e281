"""The geometry of the charts. Every chart is drawn in a box of 100 by 100, which the page stretches."""

from dataclasses import dataclass
from typing import Any

import numpy as np

_LARGEST = 1e150  # so that differences and ratios stay finite
_MARGIN = 0.07  # of the range, on each side: where values beyond it are drawn
_SKEWED = 0.1  # of the range: how near to one end the median must be for a logarithmic scale
_SUFFIXES = ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k"))


@dataclass(frozen=True)
class Axis:
    """From values to positions between 0 and 100. With a `unit`, it is linear below that and logarithmic above.

    >>> axis = Axis.over([0, 1, 2, 3, 10_000])
    >>> [text for _, text in axis.ticks()], axis.place([-np.inf, np.inf]).tolist()
    (['0', '10', '100', '1k', '10k'], [0.0, 100.0])
    """

    low: float
    high: float
    unit: float | None = None
    margin: float = _MARGIN

    @classmethod
    def over(cls, values: Any, *, linear: bool = False) -> Axis:
        """An axis that shows all the finite `values`."""
        values = np.asarray(values, float)
        values = values[np.isfinite(values)].clip(-_LARGEST, _LARGEST)
        low, high = (float(values.min()), float(values.max())) if len(values) else (0, 0)
        if high - low <= max(1e-12 * abs(high), 1 / _LARGEST):
            return cls(low - max(1, abs(low) / 10), high + max(1, abs(high) / 10))
        if linear or abs(np.median(values) - (low + high) / 2) < (0.5 - _SKEWED) * (high - low):
            return cls(low, high)
        sizes = abs(values[values != 0])
        unit = max(float(np.quantile(sizes, 0.02, method="lower")), 1 / _LARGEST)
        return cls(low, high, unit if sizes.max() > 20 * unit else None)

    def place(self, values: Any) -> np.ndarray:
        low, high, scaled = map(self._scaled, (self.low, self.high, values))
        return (100 * ((scaled - low) / (high - low) + self.margin) / (1 + 2 * self.margin)).clip(0, 100).round(2)

    def spaced(self, count: int) -> np.ndarray:
        """The values at evenly spaced positions, from one end to the other."""
        low, high = self._scaled([self.low, self.high])
        scaled = low + (high - low) * np.linspace(-self.margin, 1 + self.margin, count)
        return self.unit * np.sinh(scaled) if self.unit else scaled

    def ticks(self, most: int = 5) -> list[tuple[float, str]]:
        """Round values that are far enough apart to be read, as (position, text)."""
        if self.unit:
            powers = 10.0 ** np.arange(np.ceil(np.log10(self.unit)), np.log10(max(-self.low, self.high)) + 1)
            values = np.concatenate([[0], powers, -powers])
        else:
            step = round_step((self.high - self.low) / most)
            values = step * (np.floor(self.low / step) + np.arange(most + 2))
        ticks: list[tuple[float, str]] = []
        for value, position in zip(values.tolist(), self.place(values).tolist(), strict=True):
            shown = self.low <= value <= self.high or (value == 0 and 2 < position < 98)
            if shown and all(abs(position - other) > 70 / most for other, _ in ticks):
                ticks.append((position, short(value)))
        return sorted(ticks)

    def _scaled(self, values: Any) -> np.ndarray:
        values = np.asarray(values, float)
        finite = values.clip(-_LARGEST, _LARGEST)
        return np.where(np.isinf(values), values, np.arcsinh(finite / self.unit) if self.unit else finite)


def round_step(least: float) -> float:
    """The first of 1, 2, 5, 10, 20, ... that reaches `least`."""
    power = 10.0 ** np.floor(np.log10(least))
    return next(float(factor * power) for factor in (1, 2, 5, 10, 20) if factor * power >= least)


def short(value: float) -> str:
    """A tick's text.

    >>> short(2500.0), short(0.1 + 0.2), short(-3e7)
    ('2.5k', '0.3', '-30M')
    """
    for size, suffix in _SUFFIXES:
        if size <= abs(value) < 1000 * size:
            return f"{value / size:.10g}{suffix}"
    return f"{value + 0.0:.10g}"


def bars(counts: np.ndarray, tallest: float) -> str:
    """A histogram's outline. Heights go by the square root, so that a few rows show beside very many."""
    heights = np.where(counts > 0, np.maximum(100 * np.sqrt(counts / max(tallest, 1)), 5), 0).round().astype(int)
    ends = np.flatnonzero(np.append(np.diff(heights), 1))  # of runs of equal height
    return "M0 100" + "".join(f"V{100 - heights[end]}H{100 * (end + 1) / len(counts):g}" for end in ends) + "V100Z"


def line(x: np.ndarray, y: np.ndarray) -> str:
    """A path through positions, with `y` counted upwards. NaN breaks it."""
    known = ~np.isnan(y)
    moves = np.where(np.append(False, known[:-1]), "L", "M")
    return "".join(f"{move}{a:.5g} {100 - b:.3g}" for move, a, b in zip(moves[known], x[known], y[known], strict=True))
