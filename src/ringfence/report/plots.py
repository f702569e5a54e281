"""Plots for notebooks and papers. Each gives a Matplotlib figure, which `savefig` writes."""

from math import inf
from typing import TYPE_CHECKING, Any

import numpy as np

from ringfence.data.names import find_column
from ringfence.data.schema import Rows
from ringfence.errors import InputError
from ringfence.model import Model
from ringfence.report.axis import Axis
from ringfence.report.traces import channel, channels_to_draw, extremes, scores_in_order
from ringfence.rules import RuleSet
from ringfence.rules.text import spell_name
from ringfence.trees.text import branch

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from ringfence.series.detector import Scan

_BLUE = "#2563c9"
_PALE = "#dfeafb"
_RED = "#d13f2b"
_AMBER = "#b9770e"
_GREY = "#616b7c"
_GRID = 150
_MOST_POINTS = 5000
_MOST_LEAVES = 64


def plot_boundary(model: Model | RuleSet, rows: Rows, x: str, y: str, *, detector: Any = None) -> Figure:
    """Two numeric columns of `rows`, with each rule's box and the detector's boundary.

    With more columns than two, the boxes are shadows, and the boundary is a slice through the most typical row.
    With bare rules, pass the Ringfence `detector` that they came from to see its boundary.

    >>> import ringfence as rf
    >>> X = np.random.default_rng(0).normal(size=(500, 2))
    >>> plot_boundary(rf.fit(X), X, "column_1", "column_2").axes[0].get_xlabel()
    'column_1'
    """
    model = model if isinstance(model, Model) else Model(model)
    rules = model.rules
    detector = detector or model.detector
    frame = model.prepare(rows)
    names = [find_column(name, rules.schema.names) for name in (x, y)]
    columns = [rules.schema.names.index(name) for name in names]
    matrix = rules.schema.encode(frame)
    drawn = np.flatnonzero(np.isfinite(matrix[:, columns]).all(axis=1))
    if names[0] == names[1] or any(rules.schema.features[c].is_nominal for c in columns) or not len(drawn):
        raise InputError(f"A plot needs two different columns of numbers, and a row with both, not {x!r} and {y!r}.")
    drawn = np.random.default_rng(0).permutation(drawn)[:_MOST_POINTS]
    points = matrix[drawn][:, columns]
    flagged = rules.boxes.is_anomaly(matrix[drawn])
    scales = [Axis.over(values) for values in points.T]
    grid = np.array([scale.spaced(_GRID) for scale in scales])
    view = grid[:, [0, -1]]

    figure, (axes,) = _figure(1, (7, 5))
    axes.scatter(*points[~flagged].T, s=6, color=_GREY, alpha=0.4, linewidths=0, label="allowed")
    axes.scatter(*points[flagged].T, s=12, color=_RED, linewidths=0, label="flagged")
    for number, rule in enumerate(rules.rules, 1):
        box = view.copy()
        for condition in (*rules.envelope, *rule.conditions):
            if condition.feature in names:
                side = box[names.index(condition.feature)]
                low, high = condition.span or (inf, -inf)
                side[:] = max(side[0], low), min(side[1], high)
        if (box[:, 0] <= box[:, 1]).all():
            label = "rules" if not axes.patches else None
            axes.fill(box[0, [0, 1, 1, 0]], box[1, [0, 0, 1, 1]], fill=False, color=_BLUE, label=label)
            axes.annotate(number, (box[0, 0], box[1, 1]), (3, -11), textcoords="offset points", color=_BLUE)
    if detector is not None:
        _draw_slice(axes, detector, frame[drawn], names, grid)
    for set_scale, scale in zip((axes.set_xscale, axes.set_yscale), scales, strict=True):
        if scale.unit:
            set_scale("asinh", linear_width=scale.unit, subs=None)
    axes.set(xlim=view[0], ylim=view[1], xlabel=_plain(names[0]), ylabel=_plain(names[1]))
    figure.legend(loc="outside upper center", ncols=4, frameon=False)
    return figure


def _draw_slice(axes: Any, detector: Any, rows: Rows, names: list[str], grid: np.ndarray) -> None:
    matrix = detector.schema_.encode(detector.schema_.conform(rows))
    across, up = np.meshgrid(*grid)
    probes = np.tile(matrix[detector.score_matrix(matrix).argmin()], (across.size, 1))
    probes[:, [detector.schema_.names.index(name) for name in names]] = np.column_stack([across.ravel(), up.ravel()])
    scores = detector.score_matrix(probes).reshape(across.shape)
    if scores.min() < detector.threshold_ < scores.max():
        axes.contour(across, up, scores, [detector.threshold_], colors=_AMBER)
        axes.plot([], [], color=_AMBER, label="detector" if matrix.shape[1] == 2 else "detector (a slice)")


def plot_tree(estimator: Any, *, max_depth: int = 4) -> Figure:
    """A fitted Ringfence decision tree, from left to right, down to `max_depth`.

    >>> import ringfence as rf
    >>> figure = plot_tree(rf.DecisionTreeClassifier().fit([[1], [2], [8], [9]], ["low", "low", "high", "high"]))
    >>> "column_1 > 5\\nhigh (100% of 2 rows)" in [text.get_text() for text in figure.axes[0].texts]
    True
    """
    if not hasattr(estimator, "schema_") or not hasattr(estimator, "tree_"):
        raise InputError("plot_tree draws a fitted DecisionTreeClassifier or DecisionTreeRegressor of Ringfence.")
    tree = estimator.tree_
    ends = (tree.depth == max_depth) | ((tree.feature < 0) & (tree.depth < max_depth))
    if not 0 < ends.sum() <= _MOST_LEAVES:
        raise InputError(f"max_depth={max_depth} gives {ends.sum():,} leaves, and a plot holds 1 to {_MOST_LEAVES}.")
    depth = min(max_depth, tree.depth.max())
    figure, (axes,) = _figure(1, (2.6 * (depth + 1), 0.55 * ends.sum() + 0.4))
    heights = iter(range(len(ends)))

    def draw(node: int, condition: str) -> float:
        level = tree.depth[node]
        if ends[node]:
            height = float(next(heights))
        else:
            sides = branch(tree, estimator.schema_, estimator.has_missing_, node)
            children = [draw(tree.left[node] + side, words) for side, words in enumerate(sides)]
            height = sum(children) / 2
            for child in children:
                axes.plot([level, level + 0.5, level + 0.5, level + 1], [height, height, child, child], color=_GREY)
        cut = " …" if ends[node] and tree.feature[node] >= 0 else ""
        text = f"{_plain(condition, 36)}\n{_plain(estimator.outcome(node), 36)}{cut}"
        box = {"boxstyle": "round", "facecolor": _PALE if ends[node] else "white", "edgecolor": _GREY}
        axes.text(level, height, text, ha="center", va="center", size=8, bbox=box)
        return height

    draw(0, "all rows")
    axes.set(xlim=(-0.5, depth + 0.5), ylim=(ends.sum() - 0.5, -0.5))
    axes.set_axis_off()
    return figure


def plot_series(scan: Scan) -> Figure:
    """What `WindowDetector.scan` found: the channels with their spans marked, and the score under them.

    >>> import ringfence as rf
    >>> wave = np.sin(np.arange(1000) / 8)
    >>> [axes.get_ylabel() for axes in plot_series(rf.WindowDetector(window=50).scan(wave, top=1)).axes]
    ['column_1', 'score']
    """
    if not hasattr(scan, "spans"):
        raise InputError("plot_series draws what a scan found. Pass it WindowDetector().scan(series).")
    names = channels_to_draw(scan)
    figure, panels = _figure(len(names) + 1, (10, 1.8 * (len(names) + 1)))
    for axes, name in zip(panels, names, strict=False):
        axes.plot(*_thinned(channel(scan.series, name)), color=_GREY, linewidth=0.7)
        axes.set_ylabel(_plain(name))
        for span in scan.spans.filter(channel=name).iter_rows(named=True):
            axes.axvspan(span["start"] - 0.5, span["end"] - 0.5, color=_RED if span["anomaly"] else _AMBER, alpha=0.3)
    panels[-1].plot(*_thinned(scores_in_order(scan)), color=_AMBER, linewidth=1)
    if np.isfinite(scan.threshold):
        panels[-1].axhline(scan.threshold, color=_RED, linestyle="--", linewidth=1)
    panels[-1].set(xlabel="point", ylabel="score", xmargin=0)
    return figure


def _figure(panels: int, size: tuple[float, float]) -> tuple[Figure, Any]:
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise InputError("Plots need Matplotlib: pip install matplotlib") from error
    figure, axes = pyplot.subplots(panels, sharex=True, squeeze=False, figsize=size, layout="constrained")
    pyplot.close(figure)  # or a notebook shows it twice, and a script keeps every figure
    return figure, axes[:, 0]


def _plain(text: str, most: int = 60) -> str:
    """A user's text, which Matplotlib would otherwise read as a formula between dollar signs."""
    text = spell_name(text)
    return (text if len(text) <= most else text[: most - 1] + "…").replace("$", r"\$")


def _thinned(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The places and values of as many points as a figure can show."""
    kept = extremes(values, 4000)
    return kept, values[kept]
