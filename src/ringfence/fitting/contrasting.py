"""A class to match, learned from how it differs from the unlabelled rows."""

import logging
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from ringfence._support.arguments import argument
from ringfence._support.progress import task
from ringfence.detectors.base import Detector
from ringfence.extraction.dividing import dividing_rules
from ringfence.extraction.extract import settings_for
from ringfence.fitting.baseline import Baseline
from ringfence.fitting.calibration import calibrate
from ringfence.fitting.features import Features
from ringfence.fitting.trial import Trial
from ringfence.jobs.sample import NORMAL, OTHER, UNLABELLED, Sample
from ringfence.rules import RuleSet

log = logging.getLogger(__name__)

# Fewer blanks than these are more likely slips than a sample of the rest, and too few to learn from.
FEWEST_UNLABELLED = 30
# The rules are drawn from at most so many rows of each side. They are short, so more would not change them.
_MOST_FOR_RULES = 10_000


def can_contrast(sample: Sample) -> bool:
    """Whether there are enough unlabelled rows to learn from. If not, the user is told what that means."""
    if sample.totals[UNLABELLED] >= FEWEST_UNLABELLED:
        return True
    log.info(
        "Only the class itself is learned from, so most other rows may match too. To learn what sets it apart, "
        f"add rows with a blank label: at least {FEWEST_UNLABELLED}, and better hundreds."
    )
    return False


def without_names(rules: RuleSet) -> RuleSet:
    """A name would be as long as one of these rules, and would cite columns that play no part in a match."""
    return rules.changed(rules=[replace(rule, name="") for rule in rules.rules])


@dataclass(frozen=True)
class ContrastTrial(Trial):
    """Its rules divide the class from the `unlabelled` rows. `asked_rate` is the user's false-alarm rate, if any."""

    unlabelled: pl.DataFrame
    asked_rate: float | None

    @classmethod
    def fitted(cls, sample: Sample, features: Features, rate: float | None, random_state: int | None) -> ContrastTrial:
        """Fit a `Contrast` of the class with the unlabelled rows. Rows with another label are only measured."""
        from ringfence.detectors.contrast import Contrast  # Its libraries take a second to load.

        own, unlabelled, others = map(sample.group, (NORMAL, UNLABELLED, OTHER))
        both = pl.concat([own, unlabelled])
        schema = features.schema_of(both)  # A category that the class lacks is the most telling of all.
        both = schema.conform(both)
        detector = Contrast(false_alarm_rate=rate or 0.0, random_state=random_state)
        with task("Learning what sets the class apart"):
            detector.fit(both, np.arange(both.height) >= own.height, schema=schema)
        if rate is None:
            detector.false_alarm_rate = detector.balanced_rate_
        if not detector.sides_differ_:
            log.warning(
                "The class differs from the unlabelled rows no more than chance explains, so a match means little. "
                f"Label more rows or add columns. To learn the class alone, give {argument('detector')} relative-knn."
            )

        none = np.zeros(own.height, bool)
        left_out = {name: features.left_out[name] for name in own.columns if name in features.left_out}
        baseline = Baseline(both[: own.height], schema, left_out, None, none, none, ())
        calibration = calibrate(detector, baseline, np.random.default_rng(random_state))
        return cls(calibration, baseline, schema.conform(others), None, random_state, both[own.height :], rate)

    def _rules_from(self, chosen: np.ndarray, detector: Detector, **limits: int | None) -> RuleSet:
        rng = np.random.default_rng(self.random_state)
        sides = self.baseline.rows.filter(chosen), self.unlabelled
        own, others = (rng.permutation(detector.encode(side))[:_MOST_FOR_RULES] for side in sides)
        matrix = np.vstack([own, others])
        matches = detector.score_matrix(matrix) <= detector.threshold_
        in_class = np.arange(len(matrix)) < len(own)
        with task("Extracting rules"):
            return dividing_rules(detector.schema_, matrix, matches, in_class, settings_for(self.asked_rate, **limits))
