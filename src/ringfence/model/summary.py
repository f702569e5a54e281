"""What a fit did and found, as plain data that stays with the model."""

from dataclasses import asdict, dataclass
from typing import Annotated, Any

import msgspec
import numpy as np

from ringfence.labels import Label

Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
Count = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]
Seconds = Annotated[float, msgspec.Meta(ge=-1e10, le=1e11)]  # since 1970


@dataclass(frozen=True)
class Agreement:
    """The verdicts of the rules beside those of their detector, on `rows` rows.

    `fidelity` is the share on which the two agree. Of the rows that the detector flags, the rules allow the share
    `missed`; of those that it allows, they flag the share `added`.
    """

    rows: Count
    false_alarm_rate: Share
    detector_false_alarm_rate: Share
    fidelity: Share
    missed: Share
    added: Share

    @staticmethod
    def of(by_rules: np.ndarray, by_detector: np.ndarray, weights: np.ndarray | None = None) -> Agreement:
        """From each row's two verdicts. A sampled row's weight is the number of rows that it stands for."""
        every = np.ones(len(by_rules)) if weights is None else weights

        def share(hits: np.ndarray, among: np.ndarray) -> float:
            return float(np.average(hits, weights=among)) if among.any() else 0.0

        return Agreement(
            rows=len(by_rules),
            false_alarm_rate=share(by_rules, every),
            detector_false_alarm_rate=share(by_detector, every),
            fidelity=share(by_rules == by_detector, every),
            missed=share(~by_rules, every * by_detector),
            added=share(by_rules, every * ~by_detector),
        )


@dataclass(frozen=True)
class HeldOut(Agreement):
    """How so many `rules` and `conditions` did on normal rows that played no part in making them."""

    rules: Count
    conditions: Count
    others_flagged: Share | None  # of the rows with another label


@dataclass(frozen=True)
class Flagged:
    """Of `rows` rows, the shares that the rules and the detector flag. Many rows are measured on a sample."""

    rows: Count
    by_rules: Share
    by_detector: Share


@dataclass(frozen=True)
class Service:
    """A rare value of a column that recurs in `rows` normal rows. They are flagged until a person has `accepted` it."""

    column: str
    value: str
    rows: Count
    accepted: bool
    proposal: str | None  # the rule that accepting it adds, as rules JSON


@dataclass(frozen=True)
class SetAside:
    """So many of the sampled `rows` set no limit. `what` they were names hosts and values, so it is data."""

    rows: Count
    is_burst: bool  # of one source in one stretch of time; otherwise the rows are remote or rare
    what: str | None


@dataclass(frozen=True)
class Period:
    """The time that the training rows cover, by the clock in `column`; or with no column, by their files' dates."""

    column: str | None
    first: Seconds | None  # None where the clock does not tell dates
    last: Seconds | None
    held_out_in_order: bool  # whether the held-out rows were the last ones; otherwise there were too few times
    relearned: bool  # whether those rows differed so much that the rules were made again, from all the rows


@dataclass(frozen=True)
class Summary:
    """The record of a fit. With `like`, the rows that `label` marks are a class to match, which need not be normal."""

    rows: Count
    normal_rows: Count
    sampled_rows: Count
    label: Label | None
    like: bool
    where: str | None
    period: Period | None
    left_out: dict[str, str]  # each column that is no feature, with the reason
    why_no_counts: str | None  # for flows that have no per-source counts
    spreads: dict[str, float]  # each number's standard deviation
    set_aside: tuple[SetAside, ...]
    detector: str
    holds_training_rows: bool
    false_alarm_rate: Share  # as asked for
    contamination: Share
    nu: Share | None
    rejected: Share  # by the detector, of normal rows that it has not seen
    held_out: HeldOut
    unlimited: HeldOut | None  # the same without `max_rules` and `max_conditions`
    others: Flagged | None  # rows with another label
    negatives: bool  # whether the detector learned from those
    unlabelled: Flagged | None
    services: tuple[Service, ...]
    clock: str | None = None  # the column that says when each row happened
    entities: tuple[str, ...] = ()
    likely_entities: tuple[str, ...] = ()  # where none were named
    by_guards: Share = 0  # flagged by those, on top of the held-out figures
    incidents_left_out: Count = 0
    edited: bool = False  # the rules have changed since, so the figures are no longer theirs

    @property
    def expected_rate(self) -> float:
        """The share of later rows that will be flagged, if they are like the training rows."""
        asked = self.rejected if self.nu is not None else self.contamination or self.false_alarm_rate
        return self.held_out.false_alarm_rate if self.held_out.false_alarm_rate > 2 * asked else asked

    def to_state(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Summary:
        return msgspec.convert(state, cls)
