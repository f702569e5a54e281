"""Rules are made from most of the rows, and tried on the rest: the last ones, where rows have times.

If the last period gives far more alarms than were asked for, it has something new. The rules are then made again from
all the rows, with the detector's own threshold.
"""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from ringfence import export
from ringfence.detectors.base import Detector
from ringfence.extraction.extract import extract_at_rate
from ringfence.fitting.baseline import Baseline
from ringfence.fitting.calibration import Calibration
from ringfence.fitting.ceilings import with_ceilings
from ringfence.fitting.timeline import PERIODS
from ringfence.model.summary import Agreement, HeldOut
from ringfence.rules import RuleSet

# Where the rows have no times, this share of them is held out at random.
_HELD_OUT_SHARE = 0.15
_MOST_HELD_OUT = 20_000
# A last period with over this many times the rate has something new, which the rules should know.
_CHANGED = 1.5


class Outcome(NamedTuple):
    """The `rules` to keep, the rules that were `tried`, and how those did. They differ if the last period was new."""

    rules: RuleSet
    tried: RuleSet
    held_out: HeldOut


@dataclass(frozen=True)
class Trial:
    """`others` are the rows with another label, and `target` is the export that the rules are for."""

    calibration: Calibration
    baseline: Baseline
    others: pl.DataFrame
    target: str | None
    random_state: int | None

    @property
    def is_in_order(self) -> bool:
        return self.baseline.timeline is not None and self.baseline.timeline.can_be_cut

    @cached_property
    def held(self) -> np.ndarray:
        """Which rows are kept out of the rules. At least two are left to learn from."""
        if self.baseline.timeline and self.is_in_order:
            return self.baseline.timeline.periods() == PERIODS - 1
        count = self.baseline.rows.height
        size = min(max(1, round(_HELD_OUT_SHARE * count)), _MOST_HELD_OUT, count - 2)
        held = np.zeros(count, bool)
        held[np.random.default_rng(self.random_state).permutation(count)[:size]] = True
        return held

    def run(self, asked: float, **limits: int | None) -> Outcome:
        """Make and try rules within `limits`, where a false-alarm rate of `asked` is wanted."""
        tried, held_out = self.measure(**limits)
        has_changed = self.is_in_order and held_out.false_alarm_rate > _CHANGED * asked
        if not has_changed:
            return Outcome(tried, tried, held_out)
        # Rules that cling to the rows of one period do not hold in the next, so these follow the higher threshold.
        rules = self._rules_from(np.ones_like(self.held), self.calibration.for_later, **limits)
        return Outcome(rules, tried, held_out)

    def measure(self, **limits: int | None) -> tuple[RuleSet, HeldOut]:
        rules = self._rules_from(~self.held, self.calibration.for_rules, **limits)
        agreement = Agreement.of(
            rules.is_anomaly(self.baseline.rows.filter(self.held)), self.calibration.alarms[self.held]
        )
        others_flagged = float(rules.is_anomaly(self.others).mean()) if self.others.height else None
        size = {"rules": len(rules), "conditions": rules.n_conditions}
        return rules, HeldOut(**asdict(agreement), **size, others_flagged=others_flagged)

    def _rules_from(self, chosen: np.ndarray, detector: Detector, **limits: int | None) -> RuleSet:
        # The rows in doubt are among these. Those that the detector flags show the rules what to bar.
        rows = self.baseline.rows.filter(chosen)
        timeline = self.baseline.timeline
        rules = extract_at_rate(
            detector,
            rows,
            rate=self.calibration.rate,
            stretches=timeline.filter(chosen).stretches() if timeline and self.is_in_order else None,
            random_state=self.random_state,
            **limits,
        )
        has_room = self.target in export.FILTERS and not any(limits.values())  # Ceilings take more rules.
        return with_ceilings(rules, rows) if has_room else rules
