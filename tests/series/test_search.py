import numpy as np
import pytest
from numpy.testing import assert_allclose

import ringfence as rf
from ringfence.series import search
from tests.series.waves import dented, near, wave


@pytest.fixture
def prune(monkeypatch):
    """Call it to have short series searched as long ones are. It returns the list of pairs compared."""

    def start():
        pairs, distances = [], search.Search.distances

        def counted(self, rows, stretches):
            pairs.append(len(rows) * sum(map(len, stretches)))
            return distances(self, rows, stretches)

        monkeypatch.setattr(search.Search, "distances", counted)
        monkeypatch.setattr(search, "ALL_PAIRS", 0)
        monkeypatch.setattr(search, "LEAST_SAMPLE", 512)
        return pairs

    return start


@pytest.mark.parametrize("trained", [False, True])
@pytest.mark.parametrize("top", [2, 5])
def test_pruning_keeps_the_top_spans_exact(prune, trained, top):
    values = dented(12_000)
    values[7000:7030] += 0.5
    detector = rf.WindowDetector(50).fit(wave(12_000)) if trained else rf.WindowDetector(50)
    exact = detector.scan(values, top)
    pairs = prune()
    pruned = detector.scan(values, top)
    assert pruned.spans["peak"].to_list() == exact.spans["peak"].to_list()
    assert_allclose(pruned.spans["score"], exact.spans["score"])
    assert (pruned.scores >= exact.scores - 1e-9).all()
    assert top > 2 or sum(pairs) < len(values) ** 2 / 3


def test_a_rare_pattern_that_recurs_outside_the_sample_is_no_anomaly(prune):
    values = dented(16_000)
    for start in range(900, 16_000, 2000):
        values[start : start + 50] = np.linspace(-1, 1, 50) + wave(50, start) - wave(50, noise=0)
    prune()
    assert near(rf.WindowDetector(distance="euclidean").find(values, top=1)["peak"][0], 1200)
