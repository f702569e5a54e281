"""A fitted model: the rules, the detector that they were drawn from, and the record of the fit."""

import logging
import zipfile
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np
import polars as pl

from ringfence import detectors
from ringfence._support import storage
from ringfence._support.arguments import argument
from ringfence._support.files import FilePath
from ringfence._support.forks import require_polars
from ringfence.data.names import folded, listing
from ringfence.data.schema import Rows, as_frame
from ringfence.errors import InputError
from ringfence.model.attribution import detector_reasons, detector_severities
from ringfence.model.baseline_file import Absent, read_beside, write_both
from ringfence.model.checker import Checker
from ringfence.model.matching import as_matches
from ringfence.model.migrations import upgraded
from ringfence.model.past import Past, restored, stored
from ringfence.model.summary import Count, Summary
from ringfence.network.meters import Meter, require_same_meter
from ringfence.rules import RuleSet
from ringfence.rules.guards.view import Lookup
from ringfence.rules.text import group_label

if TYPE_CHECKING:
    from ringfence.detectors.base import Detector
    from ringfence.triage import Triage

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """What `ringfence.fit` gives. It never changes, so threads can share it; `allow` and the like give a new one.

    >>> import ringfence as rf
    >>> from ringfence.simulation import simulate_flows
    >>> model = rf.fit(simulate_flows(2000))
    >>> model.check(simulate_flows(0, each_attack=1))["anomaly"].to_list()
    [True, True, True, True]
    """

    rules: RuleSet
    summary: Summary | None = None
    meter: Meter | None = None  # the tool that measured the flows
    enforcement: dict[str, Any] = field(default_factory=dict)  # what each firewall would cut, on held-out rows
    # In quotes, as `inspect.signature` would otherwise look for a name that only type checkers import.
    _detector: "Detector | storage.State | None" = None  # noqa: UP037
    _typical: np.ndarray | None = None  # a typical row of each rule, as the detector encodes it
    _past: Past | storage.State | None = None
    _absent: Absent | None = None  # the baseline, if its file could not be had

    @cached_property
    def detector(self) -> Detector | None:
        """None in a rules-only model. A stored one is built on first use, as that imports scikit-learn."""
        if not isinstance(self._detector, dict):
            return self._detector
        with storage.refusing_damage("The model's detector"):
            detector = detectors.from_state(self._detector)
            if self._typical is None or self._typical.shape[1:] != (len(detector.schema_.features),):
                raise ValueError("the typical rows do not fit")
        return detector

    @cached_property
    def past(self) -> Past | None:
        """What triage compares with; None without a baseline."""
        if not isinstance(self._past, dict):
            return self._past
        with storage.refusing_damage("The model's baseline"):
            return Past.from_state(self._past)

    @property
    def why_no_baseline(self) -> str:
        """For a model that has no detector or no past: the cause, and the cure."""
        if self._absent:
            return f"The model's baseline {self._absent.why}. Put the right file beside the model, or fit again."
        if self.has_detector:
            return "The model is from an earlier Ringfence, which kept no sample of the baseline. Fit again."
        return f"This model holds only rules. Fit again without {argument('rules_only()')}."

    @property
    def has_detector(self) -> bool:
        return self._detector is not None

    @property
    def like(self) -> bool:
        """Whether the model describes a class to match, and not what is normal."""
        return bool(self.summary and self.summary.like)

    def prepare(self, rows: Rows) -> pl.DataFrame:
        """`rows` as the rules read them: typed and spelled as in training, with any per-source counts added."""
        require_polars()
        if not isinstance(rows, np.ndarray):
            rows = as_frame(rows)
            require_same_meter(self.meter, rows.columns)
        return self.rules.schema.conform(self.rules.complete(rows))

    def check(self, rows: Rows, *, by: str = "rules", repair: bool = False) -> pl.DataFrame:
        """For each row: `anomaly`, `severity` (0 if normal) and `reason`, decided `by` "rules" or "detector".

        A model fitted with `like` gives `matches` in place of `anomaly`, and `similarity`: the share of the class's
        own rows that the detector finds more unusual than this one. With `repair`, the columns of `repair` follow.
        """
        return self.verdicts_and_accounts(rows, by=by, repair=repair)[0]

    def verdicts_and_accounts(self, rows: Rows, *, by: str, repair: bool) -> tuple[pl.DataFrame, pl.DataFrame]:
        """What `check` gives, and the accounts of the rows that the rules flag."""
        if by not in ("rules", "detector"):
            raise InputError(f"by must be 'rules' or 'detector', not {by!r}.")
        rows = self.prepare(rows)
        rules = self.rules.boxes if by == "detector" else self.rules
        verdicts, accounts = rules.verdicts_and_accounts(rows)
        if by == "detector" or (self.like and self.has_detector):
            detector = self._require_detector()
            scores = detector.anomaly_score(detector.schema_.conform(rows))
        if by == "detector":
            verdicts = self._overruled(verdicts, rows, scores)
        if repair:
            changes = self.repair(rows).select(["repair", "repair_confirmed"] if self.has_detector else ["repair"])
            verdicts = verdicts.hstack(changes.select(pl.when(verdicts["anomaly"]).then(pl.all())))
        if not self.like:
            return verdicts, accounts
        verdicts = as_matches(verdicts, self.rules, rows)
        if self.has_detector:
            below = np.searchsorted(detector.calibration_, scores) / len(detector.calibration_)
            verdicts.insert_column(1, pl.Series("similarity", (1 - below).round(4)))
        return verdicts, accounts

    def triage(self, rows: Any, *, mute: FilePath | None = None, client: Any = None) -> "Triage":  # noqa: UP037
        """The few incidents in `rows`: a table, or the paths of files, which are streamed.

        Rows that the `mute` file describes are counted and play no part. `client` is a Dask client.
        """
        from ringfence.triage import triage

        return triage(self, rows, mute=mute, client=client)

    def checker(self) -> Checker:
        """For rows that come one or a few at a time. It keeps the per-source counts between its calls of `check`."""
        return Checker(self)

    def _overruled(self, by_rules: pl.DataFrame, rows: pl.DataFrame, scores: np.ndarray) -> pl.DataFrame:
        """The detector's verdicts. Where the rules agree their reason stands, as it names a limit."""
        detector = self._require_detector()
        flagged = pl.Series("anomaly", scores > detector.threshold_)
        reason = by_rules["reason"].set(~flagged, None)
        if len(alone := (flagged & ~by_rules["anomaly"]).arg_true()):
            assert self._typical is not None
            groups = [group_label(self.rules.rules, number) for number in self.rules.boxes.first_rule(rows[alone])]
            unexplained = detector.schema_.conform(rows[alone])
            reasons = detector_reasons(detector.score_matrix, detector.schema_, self._typical, unexplained, groups)
            reason.scatter(alone, reasons)
        severity = np.where(flagged, detector_severities(scores, detector.calibration_), 0)
        return pl.DataFrame([flagged, pl.Series("severity", severity), reason])

    def _require_detector(self) -> Detector:
        if self.detector is None:
            raise InputError(f"There is no detector to give verdicts. {self.why_no_baseline}")
        return self.detector

    def repair(self, rows: Rows) -> pl.DataFrame:
        """The smallest change that makes each flagged row normal.

        `repair` puts it in words, `repaired` is the changed row, and `repair_confirmed` says if the detector agrees.
        """
        from ringfence.model.repair import repair

        judge = self.detector or self.rules.boxes
        return repair(self.rules.boxes, judge.is_anomaly, self.prepare(rows))

    def allow(self, rows: Rows) -> Model:
        """A model whose rules also allow `rows` and rows much like them. `rules.diff` says how much that opens."""
        return self._with_wider_rules(self.rules.allow(self.prepare(rows)))

    def accept(self, column: str, value: object) -> Model:
        """A model that allows one of the rare services in `summary.services`, within bounds of its own."""
        services = self.summary.services if self.summary else ()
        names = [f"{service.column}={service.value}" for service in services]
        asked = f"{column}={value}"
        matching = [at for at, name in enumerate(names) if name == asked]
        matching = matching or [at for at, name in enumerate(names) if folded(name) == folded(asked)]
        if not (matching and self.summary):
            known = f"They are {listing(names)}." if names else "It has none."
            raise InputError(f"{asked!r} is not among the rare services of this model. {known}")
        service = services[matching[0]]
        if service.accepted or service.proposal is None:
            return self
        proposal = RuleSet.from_json(service.proposal)
        if _kinds(proposal) != _kinds(self.rules):
            raise InputError("The rules' features were edited after this service was proposed. Allow its rows instead.")
        services = tuple(replace(each, accepted=True) if each is service else each for each in services)
        accepted = replace(self, summary=replace(self.summary, services=services))
        return accepted._with_wider_rules(self.rules.with_added(proposal.rules))

    def _with_wider_rules(self, rules: RuleSet) -> Model:
        if rules == self.rules:
            return self
        # Wider rules cut no more normal flows than was measured, but they may catch fewer attacks.
        enforcement = {
            target: {name: counts for name, counts in figures.items() if name == "normal"}
            for target, figures in self.enforcement.items()
        }
        return replace(self.with_rules(rules), enforcement=enforcement)

    def with_rules(self, rules: RuleSet) -> Model:
        """This model with other rules, such as edited ones. The detector stays as it is."""
        if not rules.lookups:  # JSON has the entities' guards, but not their pasts.
            rules = rules.changed(lookups=self.rules.lookups)
        if rules == self.rules:
            return self
        return replace(self, rules=rules, enforcement={}, summary=self.summary and replace(self.summary, edited=True))

    def rules_only(self) -> Model:
        """This model without its baseline: no detector, no entities' pasts, and nothing else that is data."""
        summary = self.summary
        if summary:
            summary = replace(summary, set_aside=tuple(replace(group, what=None) for group in summary.set_aside))
        guards = [guard for guard in self.rules.guards if not hasattr(guard, "key")]
        rules = self.rules.changed(guards=guards, lookups={}) if self.rules.lookups else self.rules
        return replace(self, rules=rules, summary=summary, _detector=None, _typical=None, _past=None, _absent=None)

    def export(self, target: str, **options: Any) -> Any:
        """As `RuleSet.export`; a firewall's file also states what it would have cut of the held-out flows."""
        return self.rules.export(target, measured=self.enforcement, **options)

    def lookup_table(self) -> pl.DataFrame:
        """The entities' pasts, as the SQL export reads them from the table `ringfence_lookup`. They are data."""
        from ringfence.export.sql_guards import lookup_table

        return lookup_table(self.rules)

    def save(self, path: FilePath) -> None:
        """Write the model file, and beside it the baseline. Earlier files are replaced only by complete ones."""
        summary = self.rules_only().summary
        state = {
            "kind": "table",
            "rules": self.rules.to_json(),
            "summary": summary and summary.to_state(),
            "meter": self.meter and self.meter.to_state(),
            "enforcement": self.enforcement,
        }
        write_both(path, state, self._baseline_state() or self._absent)

    def _baseline_state(self) -> storage.State | None:
        detector, past = self._detector, self._past
        if detector is None:
            return None
        return {
            "detector": detector if isinstance(detector, dict) else detector.to_state(),
            "typical": self._typical,
            "past": past.to_state() if isinstance(past, Past) else past,
            "lookups": {key: stored(lookup.table) for key, lookup in self.rules.lookups.items()},
            "set_aside": [group.what for group in self.summary.set_aside] if self.summary else [],
        }

    def _repr_html_(self) -> str:
        from ringfence.report.notebook import model_html

        return model_html(self)

    def __repr__(self) -> str:
        return f"<Model: {len(self.rules)} rules over {len(self.rules.schema.features)} features>"


def load(path: FilePath) -> Any:
    """The `Model`, `WindowDetector` or `Fleet` in a model file, or a rules-only `Model` from rules in a .json file."""
    if Path(path).suffix.lower() == ".json" and not zipfile.is_zipfile(path):
        with storage.opened(path) as file:
            text = file.read(storage.MAX_DOCUMENT_BYTES)
            if b'"ringfence-incidents"' in text[:100]:
                raise InputError(
                    f"This file holds incidents, and no model. To export one, give {argument('incident')}."
                )
            return Model(RuleSet.from_json(text))
    state = storage.read(path, upgraded)
    with storage.refusing_damage(path):
        if state["kind"] == "windows":
            from ringfence.series.detector import WindowDetector

            return WindowDetector.from_state(state["detector"])
        if state["kind"] == "fleet":
            from ringfence.series.fleet import Fleet

            return Fleet.from_state(state)
        if state["kind"] == "baseline":
            raise InputError("This is a model's baseline. Name the model, whose file lies beside it.")
        model = Model(
            RuleSet.from_json(state["rules"]),
            None if state["summary"] is None else Summary.from_state(state["summary"]),
            None if state["meter"] is None else Meter.from_state(state["meter"]),
            _enforcement(state["enforcement"]),
        )
        baseline = state["baseline"]
        return _with_baseline(model, read_beside(path, baseline) if isinstance(baseline, str) else baseline)


def _with_baseline(model: Model, baseline: storage.State | Absent | None) -> Model:
    if baseline is None:
        return model
    if isinstance(baseline, Absent):
        log.info(f"The baseline {baseline.why}. The rules work without it; the detector and most of triage do not.")
        return replace(model, _absent=baseline)
    summary = model.summary
    if summary and summary.set_aside:
        described = zip(summary.set_aside, baseline["set_aside"], strict=True)
        summary = replace(summary, set_aside=tuple(replace(group, what=what) for group, what in described))
    if lookups := {key: Lookup(partial(_entities_past, table)) for key, table in baseline["lookups"].items()}:
        model = replace(model, rules=model.rules.changed(lookups=lookups))
    typical = np.asarray(baseline["typical"], float)
    return replace(
        model, summary=summary, _detector=dict(baseline["detector"]), _typical=typical, _past=baseline["past"]
    )


def _entities_past(content: np.ndarray) -> pl.DataFrame:
    with storage.refusing_damage("The model's baseline"):
        return restored(content)


def _kinds(rules: RuleSet) -> dict[str, str]:
    return {feature.name: feature.kind for feature in rules.schema.features}


def _enforcement(state: Any) -> dict[str, Any]:
    counts = msgspec.convert(state, dict[str, dict[str, tuple[Count, Count, Count]]]).values()
    if not all(rows > 0 for figures in counts for rows, _, _ in figures.values()):
        raise ValueError("a share of no rows")
    return state


def load_model(path: FilePath) -> Model:
    """As `load`, for callers that work on tables."""
    model = load(path)
    if not isinstance(model, Model):
        raise InputError(f"{path} is a model of a time series, and has no rules. Use it with ringfence.load in Python.")
    return model
