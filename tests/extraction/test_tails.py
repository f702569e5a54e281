import numpy as np
import pytest
from pyod.models.copod import COPOD
from pyod.models.ecod import ECOD
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import ringfence as rf
from ringfence.extraction.tails import TailScores, tail_method


def rows(count, seed=0):
    """Columns that lean right, lean left, hardly lean, and have ties."""
    rng = np.random.default_rng(seed)
    columns = rng.lognormal(size=count), -rng.lognormal(size=count), rng.normal(size=count), rng.poisson(2, count)
    return np.column_stack(columns)


@pytest.mark.filterwarnings("ignore:Precision loss")  # SciPy says so of the constant column.
@pytest.mark.parametrize("method", [ECOD, COPOD])
def test_scores_are_those_that_pyod_gives_each_row_alone(method):
    detector = method().fit(np.column_stack([rows(200), np.ones(200)]))
    # The extreme rows turn a column's skew around.
    new = np.vstack([rows(20, seed=1), 30 * rows(10, seed=2), -30 * rows(10, seed=3)])
    new = np.column_stack([new, np.arange(40) % 3])
    alone = [detector.decision_function(row[None])[0] for row in new]
    assert TailScores(tail_method(detector), detector.X_train)(new) == pytest.approx(alone)


@pytest.mark.parametrize("detector", [ECOD(0.02), make_pipeline(StandardScaler(), COPOD(0.02))], ids=["ECOD", "COPOD"])
def test_rules_follow_the_detector(detector):
    X, fresh = rows(1500), rows(3000, seed=1)
    said = rf.extract_rules(detector.fit(X), X, random_state=0).is_anomaly(fresh)
    flagged = detector.predict(fresh) == 1
    assert said[flagged].mean() > 0.5
    assert said[~flagged].mean() < 0.08
