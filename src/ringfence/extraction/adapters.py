"""Any detector as a black box: ours, scikit-learn's, PyOD's, a pipeline that ends in one, or a function."""

from collections.abc import Callable
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np

from ringfence._support.arguments import argument
from ringfence.data.schema import Rows, Schema, as_frame
from ringfence.errors import InputError
from ringfence.extraction.blackbox import BlackBox, ScoredRows
from ringfence.extraction.decoding import decoder, take
from ringfence.extraction.tails import TailScores, tail_method
from ringfence.extraction.unread import unread_columns

# A detector's stored training scores are taken for those of the given rows if they rank them at least this alike.
SAME_ROWS_CORRELATION = 0.7

# The others only decide whether a detector is refused. It is tried on this many rows.
TRIAL_ROWS = 64
# A row's score may vary from call to call by this share of the scores' range, which leaves out this share at each end.
TOLERANCE = 1e-5
STRAY_SHARE = 0.001
# The sign is wrong if all but this share of extreme rows score lower than all but this share of the real rows.
SIGN_SHARE = 0.1


class _Scorer(NamedTuple):
    """A detector's calls, on rows as the user has them. `training_scores` are out of sample, if it has such.

    `transform` gives what the last step of a pipeline gets to see.
    """

    score: Callable[[Rows], Any]
    threshold: float | None
    training_scores: Callable[[Rows], Any] | None = None
    transform: Callable[[Rows], Any] | None = None


def own_detector(detector: Any) -> Any:
    """The fitted detector of ours that `detector` is, or that a Pipeline ends in. None if there is none."""
    while _is_pipeline(detector):
        detector = detector[-1]
    if not _is_ours(detector):
        return None
    _require_fitted(detector)
    return detector


def adapt(
    detector: Any, X: Rows, threshold: float | None = None, flagged_share: float | None = None
) -> tuple[BlackBox, ScoredRows]:
    """The detector as a black box, and the rows `X` with their scores.

    Without a `threshold`, it is the score that flags `flagged_share` of the rows, or else the detector's own.
    """
    while _is_pipeline(detector) and len(detector) == 1:
        detector = detector[-1]
    if _is_ours(detector):
        matrix = detector.encode(X)
        black_box = BlackBox(detector.schema_, detector.score_matrix, detector.threshold_)
        rows = ScoredRows(matrix, detector.fresh_scores(matrix))
    else:
        black_box, rows = _adapt_outside(_recognise(detector), X)

    if threshold is None and flagged_share is not None and len(rows.scores):
        threshold = np.quantile(rows.scores, 1 - flagged_share, method="higher")
    if threshold is not None:
        black_box = black_box._replace(threshold=float(threshold))
    if not np.isfinite(black_box.threshold):
        raise InputError(
            f"This detector has no threshold of its own. Give {argument('threshold')}, above which a score is "
            f"anomalous, or {argument('false_alarm_rate')}."
        )
    return black_box, rows


def _is_ours(detector: Any) -> bool:
    return hasattr(detector, "fresh_scores")


def _is_pipeline(detector: Any) -> bool:
    return hasattr(detector, "steps")


def _adapt_outside(scorer: _Scorer, X: Rows) -> tuple[BlackBox, ScoredRows]:
    """The black box, once it has been seen to behave on the rows `X`. Its threshold is NaN if it has none."""
    if not nw.dependencies.is_into_dataframe(X):
        X = np.asarray(X)
    read = as_frame(X).drop(_unread(scorer, X))
    schema = Schema.infer(read)
    matrix = schema.encode(read)
    decode = decoder(schema, X, matrix)

    scores = _as_scores(scorer.score(X), len(matrix))
    unscored = np.flatnonzero(np.isnan(scores))
    if len(unscored):
        raise InputError(
            f"The detector gave NaN for {len(unscored)} rows, first for row {unscored[0]}. Each row needs a score."
        )
    scores = np.nan_to_num(scores)

    def score_again(chosen: np.ndarray) -> np.ndarray:
        return np.nan_to_num(_as_scores(scorer.score(take(X, chosen)), len(chosen)))

    def score_made_up(rows: np.ndarray) -> np.ndarray:
        # A made-up row that the detector cannot score counts as an anomaly.
        return np.nan_to_num(_as_scores(scorer.score(decode(rows)), len(rows)), nan=np.finfo(float).max)

    _require_steady(score_again, scores)
    _require_rising(score_made_up, schema, matrix, scores)
    threshold = np.nan if scorer.threshold is None else float(scorer.threshold)
    return BlackBox(schema, score_made_up, threshold), ScoredRows(matrix, _out_of_sample(scorer, X, scores))


def _unread(scorer: _Scorer, X: Rows) -> list[str]:
    """The columns that get no bounds: those that a pipeline drops, and times that change no score.

    Other columns that change no score keep theirs. A detector may be blind to one just because it has not varied yet.
    """
    types = as_frame(X).schema
    times = [name for name, dtype in types.items() if dtype.is_temporal()]
    unread = unread_columns(scorer.transform, X, types) if scorer.transform else unread_columns(scorer.score, X, times)
    return unread if len(unread) < len(types) else []


def _recognise(detector: Any) -> _Scorer:
    if _is_pipeline(detector):
        return _pipeline_scorer(detector)
    if hasattr(detector, "fit"):
        _require_fitted(detector)
    if _is_ours(detector):
        return _Scorer(detector.anomaly_score, detector.threshold_, lambda X: detector.fresh_scores(detector.encode(X)))
    if hasattr(detector, "decision_scores_"):  # PyOD
        method = tail_method(detector)
        score = TailScores(method, detector.X_train) if method else detector.decision_function
        return _Scorer(score, detector.threshold_, lambda X: detector.decision_scores_)
    if hasattr(detector, "score_samples"):
        return _scikit_learn_scorer(detector)
    if callable(detector) and not isinstance(detector, type):
        return _Scorer(detector, None)
    cure = "Fit it with novelty=True." if hasattr(detector, "novelty") else "Pass a function from rows to scores."
    raise InputError(f"A {type(detector).__name__} cannot score new rows. {cure}")


def _pipeline_scorer(pipeline: Any) -> _Scorer:
    last = _recognise(pipeline[-1])
    if len(pipeline) == 1:
        return last
    transform = pipeline[:-1].transform

    def after_transform(call: Callable[[Rows], Any]) -> Callable[[Rows], Any]:
        return lambda rows: call(transform(rows))

    training_scores = None if last.training_scores is None else after_transform(last.training_scores)
    to_last_step = transform if last.transform is None else after_transform(last.transform)
    return _Scorer(after_transform(last.score), last.threshold, training_scores, to_last_step)


def _scikit_learn_scorer(detector: Any) -> _Scorer:
    """Its scores are lower for anomalies, so all are negated."""
    offset = getattr(detector, "offset_", None)
    factors = getattr(detector, "negative_outlier_factor_", None)
    return _Scorer(
        score=lambda rows: -detector.score_samples(rows),
        threshold=None if offset is None else -np.asarray(offset).item(),
        training_scores=None if factors is None else lambda X: -factors,
    )


def _require_fitted(detector: Any) -> None:
    from sklearn.base import BaseEstimator

    learned = any(name.endswith("_") and not name.startswith("__") for name in vars(detector))
    if not learned and (isinstance(detector, BaseEstimator) or hasattr(detector, "contamination")):
        raise InputError(f"This {type(detector).__name__} is not fitted. Call its fit method first.")


def _as_scores(result: Any, count: int) -> np.ndarray:
    """What a detector gave for `count` rows, as one float a row."""
    try:
        scores = np.asarray(result, dtype=float)
    except TypeError, ValueError:
        raise InputError(f"The detector must give one number for each row, but gave {result!r:.60}.") from None
    is_lone_number = count == 1 and scores.ndim == 0
    if scores.shape not in ((count,), (count, 1)) and not is_lone_number:
        raise InputError(f"The detector must give one score for each row, but gave shape {scores.shape} for {count}.")
    return scores.reshape(count)


def _trial_rows(count: int) -> np.ndarray:
    return np.linspace(0, count - 1, TRIAL_ROWS).astype(int)


def _require_steady(score_again: Callable[[np.ndarray], np.ndarray], scores: np.ndarray) -> None:
    """Rules judge one row at a time, so they can only follow a detector that does."""
    low, high = np.quantile(scores, [STRAY_SHARE, 1 - STRAY_SHARE], method="nearest")
    few = np.unique(_trial_rows(len(scores)))
    for chosen in (few, few[:1]):
        again = score_again(chosen)
        if np.allclose(again, scores[chosen], rtol=TOLERANCE, atol=TOLERANCE * (high - low)):
            continue
        if np.array_equal(again, score_again(chosen)):
            raise InputError(
                "The detector scores a row differently alone and in a batch, so no rule can follow it. "
                "Make it use what it learned in training, not the statistics of the batch."
            )
        raise InputError("The detector is random: it scores the same rows differently twice. Turn its noise off.")


def _require_rising(
    score: Callable[[np.ndarray], np.ndarray], schema: Schema, matrix: np.ndarray, scores: np.ndarray
) -> None:
    """Rows made of each feature's extremes should not nearly all look more normal than the usual row."""
    finite = np.isfinite(matrix)
    lowest = matrix.min(axis=0, where=finite, initial=np.inf)
    highest = matrix.max(axis=0, where=finite, initial=-np.inf)
    rows = matrix[_trial_rows(len(matrix))]
    extremes = np.where(np.random.default_rng(0).choice([True, False], rows.shape), lowest, highest)
    movable = np.isfinite(rows) & [not feature.is_nominal for feature in schema.features]

    low_score = np.quantile(scores, SIGN_SHARE, method="nearest")
    looks_normal = score(np.where(movable, extremes, rows)) < low_score
    if looks_normal.mean() > 1 - SIGN_SHARE:
        raise InputError(
            "The scores seem to have the wrong sign: extreme rows score lower than usual ones. "
            "Higher must mean more anomalous, so negate the scores and the threshold."
        )


def _out_of_sample(scorer: _Scorer, X: Rows, scores: np.ndarray) -> np.ndarray:
    """A neighbour method finds each training row next to itself, so use its own scores if `X` is its training set."""
    if scorer.training_scores is None:
        return scores
    from scipy.stats import spearmanr

    stored = np.asarray(scorer.training_scores(X), dtype=float)
    if stored.shape != scores.shape:
        return scores
    # With one neighbour, the training rows all score 0, and so have no ranks to compare.
    if not np.ptp(scores):
        return stored
    return stored if spearmanr(stored, scores).statistic > SAME_ROWS_CORRELATION else scores
