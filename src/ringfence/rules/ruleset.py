"""The rule set."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from ringfence._support.forks import require_polars
from ringfence.data.schema import Feature, Rows, Schema
from ringfence.errors import InputError
from ringfence.network.meters import Meter, Quantity
from ringfence.network.windows import SourceWindows, counted_columns, with_counts
from ringfence.rules import document
from ringfence.rules.adding import added
from ringfence.rules.condition import Condition, Rule
from ringfence.rules.difference import changed_lookups, difference
from ringfence.rules.evaluator import first_rule, flags_one, tabulate
from ringfence.rules.explain import Explainer, reason, spread_out
from ringfence.rules.findings import as_alerts, merge_findings
from ringfence.rules.guards import Guard
from ringfence.rules.guards.counts import EntityCounts, counted_by
from ringfence.rules.guards.judging import allowing, any_broken, guard_accounts, together
from ringfence.rules.guards.view import Lookup, View
from ringfence.rules.neighbourhood import neighbourhoods
from ringfence.rules.severity import Rarity
from ringfence.rules.text import describe, readable, spell_name, spell_share, wrap

FLOAT = np.dtype(float)


class RuleSet:
    """What is normal: a row that is inside the `envelope` and meets every condition of at least one of the `rules`.

    `scales` gives a number's usual value and spread. With `rarities` they rank reasons and set severities, and
    change no verdict. `counted_from` names the columns of a flow from which the per-source counts are made.
    The row must also pass the `guards`, of which those of entities read `lookups`.

    >>> import polars as pl
    >>> rules = RuleSet.from_json('''{
    ...     "features": [{"name": "port", "kind": "code"}, {"name": "packets", "kind": "whole"}],
    ...     "envelope": [{"feature": "packets", "min": 1, "max": 900}],
    ...     "rules": [{"conditions": [{"feature": "port", "in": [53]}, {"feature": "packets", "max": 4}]},
    ...               {"conditions": [{"feature": "port", "in": [80, 443]}]}]}''')
    >>> rules.check(pl.DataFrame({"port": [443, 53], "packets": [60, 60]}))["reason"].to_list()
    [None, 'packets is 60 while port is 53; for packets, rule 1 allows at most 4']
    """

    def __init__(
        self,
        schema: Schema,
        envelope: Iterable[Condition],
        rules: Iterable[Rule],
        scales: Mapping[str, tuple[float, float]] | None = None,
        counted_from: Mapping[Quantity, str] | None = None,
        rarities: Mapping[str, Rarity] | None = None,
        guards: Iterable[Guard] = (),
        lookups: Mapping[str, Lookup] | None = None,
    ) -> None:
        self.guards = tuple(guards)
        self.lookups = dict(lookups or {})
        self.rarities = dict(rarities or {})
        self.counted_from = dict(counted_from or {})
        self.envelope = tuple(envelope)
        self.rules = tuple(rules)
        self.scales = dict(scales or {})
        if not self.rules:
            raise InputError("A rule set needs at least one rule. A rule without conditions allows the whole envelope.")
        self.groups = (self.envelope, *(rule.conditions for rule in self.rules))
        self.schema = Schema(tuple(self._knowing_its_values(feature) for feature in schema.features))
        self.tables = tabulate(self.schema, self.groups)
        self._one_row = (len(schema.features),), (1, len(schema.features))

    def _knowing_its_values(self, feature: Feature) -> Feature:
        """The feature with just the categories that conditions name, so that no other text travels with the rules."""
        if not feature.is_nominal:
            return feature
        named = (v for group in self.groups for c in group if c.feature == feature.name for v in c.values)
        return replace(feature, categories=tuple(dict.fromkeys(named)))

    def changed(self, **parts: Any) -> RuleSet:
        """This rule set, with other values for some arguments of its constructor."""
        names = "schema", "envelope", "rules", "scales", "counted_from", "rarities", "guards", "lookups"
        return RuleSet(**{name: getattr(self, name) for name in names} | parts)

    @cached_property
    def boxes(self) -> RuleSet:
        """The envelope and the rules alone, which read nothing but the features."""
        return self.changed(guards=(), lookups={}) if self.guards else self

    @cached_property
    def readable_groups(self) -> tuple[tuple[Condition, ...], ...]:
        """The envelope and the rules' conditions as they are printed. They give the same verdicts."""
        enclosing = {condition.feature: condition for condition in self.envelope}
        shown = (tuple(readable(own, enclosing.get(own.feature)) for own in rule.conditions) for rule in self.rules)
        return self.envelope, *shown

    def __len__(self) -> int:
        return len(self.rules)

    @property
    def n_conditions(self) -> int:
        """Each finite bound, and each list of values as one, the envelope's included; and each guard."""
        return sum(condition.size for group in self.groups for condition in group) + len(self.guards)

    def first_rule(self, X: Rows) -> np.ndarray:
        """For each row, the number of the first rule that allows it, counted from 1; 0 for an anomaly."""
        view = self.view(X)
        first = first_rule(view.matrix, self.tables)
        if self.guards:
            first[any_broken(self.guards, view)] = 0
        return first

    def outside_boxes(self, view: View) -> np.ndarray:
        """The numbers of the rows that are outside the envelope or break every rule."""
        return np.flatnonzero(first_rule(view.matrix, self.tables) == 0)

    def breaks_a_guard(self, X: Rows) -> np.ndarray:
        return any_broken(self.guards, self.view(X))

    def view(self, X: Rows) -> View:
        """The rows with their counts, and their features as a matrix."""
        X = self.complete(X)
        return View(self.schema, self.schema.encode(X), X if isinstance(X, pl.DataFrame) else None, self.lookups)

    def is_anomaly(self, X: Rows) -> np.ndarray:
        """For each row, whether it is outside the envelope, breaks every rule, or breaks a guard."""
        if type(X) is np.ndarray and X.shape in self._one_row and X.dtype is FLOAT and not self.guards:
            return flags_one(X[None] if X.ndim == 1 else X, self.tables)
        return np.logical_not(self.first_rule(X))

    def check(self, X: Rows) -> pl.DataFrame:
        """For each row: `anomaly`, `severity` (0 if normal) and `reason`.

        The reason names the fewest columns that no rule allows together. A severity of 3 estimates that one baseline
        row in 1,000 is as far out.
        """
        return self.verdicts_and_accounts(X)[0]

    def verdicts_and_accounts(self, X: Rows) -> tuple[pl.DataFrame, pl.DataFrame]:
        """What `check` gives; and for each flagged `row`, the parts that its reason is made of."""
        flagged, accounts = self._accounts(X)
        severity = np.zeros(len(flagged))
        severity[flagged] = accounts["severity"]
        reasons = spread_out(accounts.select(reason()).to_series(), flagged)
        return pl.DataFrame({"anomaly": flagged, "severity": severity, "reason": reasons}), accounts

    def explain(self, X: Rows) -> pl.DataFrame:
        """All that each flagged row breaks in its nearest rule, worst first. Rule 0 is the envelope, and -1 a guard."""
        view, outside, text = self._judged(X)
        parts = guard_accounts(self.guards, view), self.explainer.worded_breaches(view.matrix, outside, text)
        breaches = (part.select("row", "rule", "feature", "value", "allowed") for part in parts if part is not None)
        return pl.concat(breaches, how="vertical_relaxed").sort("row", maintain_order=True)

    def findings(self, X: Rows) -> pl.DataFrame:
        """The flagged rows grouped by `reason`, with the number of `rows` and their top `severity`; largest first."""
        return merge_findings([self.alerts(X)])

    def alerts(self, X: Rows) -> pl.DataFrame:
        """What `findings` sums up: a finding of its own for each flagged `row`."""
        return as_alerts(self._accounts(X)[1])

    @cached_property
    def explainer(self) -> Explainer:
        return Explainer(self)

    def new_counter(self) -> SourceWindows:
        """Something that adds the counts that these rules read, to one batch after another."""
        if counted_by(self.guards):
            return EntityCounts(self.schema, self.guards, self.schema.names, self.counted_from)
        return SourceWindows(self.schema.names, self.counted_from)

    def complete(self, X: Rows) -> Rows:
        """The rows with any counts that they lack, counted among themselves."""
        X = with_counts(self.schema, X, self.counted_from)
        return self.new_counter().add(X) if counted_by(self.guards) and isinstance(X, pl.DataFrame) else X

    def text_of(self, X: Rows) -> pl.DataFrame | None:
        """The features' own columns, if any holds text, which a matrix cannot."""
        has_text = any(feature.kind == "category" for feature in self.schema.features)
        return self.schema.select(X) if has_text else None

    def _judged(self, X: Rows) -> tuple[View, np.ndarray, pl.DataFrame | None]:
        """The rows, the numbers of those that no box allows, and their text."""
        require_polars()
        view = self.view(X)
        return view, self.outside_boxes(view), self.text_of(X if view.frame is None else view.frame)

    def _accounts(self, X: Rows) -> tuple[np.ndarray, pl.DataFrame]:
        view, outside, text = self._judged(X)
        accounts = together(self.explainer.accounts(view.matrix, outside, text), guard_accounts(self.guards, view))
        flagged = np.zeros(len(view.matrix), bool)
        flagged[accounts["row"].to_numpy()] = True
        return flagged, accounts

    def allow(self, X: Rows) -> RuleSet:
        """A rule set that also allows the rows of `X` and rows much like them, by new rules and wider guards."""
        X = self.complete(X)
        rows = self.schema.select(X)
        guards, lookups = allowing(self.guards, self.view(X))
        wider = self.with_added(neighbourhoods(self.boxes, rows.filter(self.boxes.is_anomaly(rows))))
        return wider.changed(guards=guards, lookups=lookups)

    def with_added(self, new: Iterable[Rule]) -> RuleSet:
        """With more rules, each of which has a condition on every feature. The old ones allow what they did."""
        codes = {feature.name for feature in self.schema.features if feature.kind == "code"}
        envelope, rules = added(self.envelope, self.rules, list(new), codes)
        return self.changed(envelope=envelope, rules=rules)

    def counting_from(self, meter: Meter | None) -> RuleSet:
        """These rules, knowing from which columns of `meter` their per-source counts are made, if they have any."""
        columns = counted_columns(self.schema.names, meter) if meter else {}
        return self.changed(counted_from=columns)

    def diff(self, other: RuleSet) -> str:
        """How `other` differs from this rule set, a line for each condition; empty if it does not."""
        return difference(self, other)

    def export(self, target: str, **options: Any) -> Any:
        """The rules as text for sql, sigma, nftables, iptables, snort or suricata, or as an expression for polars."""
        from ringfence.export import export

        return export(self, target, **options)

    def to_json(self) -> str:
        """JSON that a person can read and edit, with one condition on a line."""
        return document.write(
            self.schema, self.envelope, self.rules, self.scales, self.counted_from, self.rarities, self.guards
        )

    @classmethod
    def from_json(cls, text: str | bytes) -> RuleSet:
        return cls(*document.read(text))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RuleSet) and self.to_json() == other.to_json() and not changed_lookups(self, other)

    def __str__(self) -> str:
        return self.text()

    def text(self, learned_from: str = "normal rows") -> str:
        """The rules as they are printed. Each rule's share is one of the rows that they were `learned_from`."""
        lines = [wrap("envelope  ", map(describe, self.envelope), ",  ")] if self.envelope else []
        lines += [f"always    {guard}" for guard in self.guards]
        for number, rule in enumerate(self.rules, 1):
            name = f"{spell_name(rule.name)} " if rule.name else ""
            lines.append(f"rule {number:<5}{name}({spell_share(rule.share)} of {learned_from})")
            conditions = [describe(condition) for condition in self.readable_groups[number]]
            lines.append(wrap(" " * 10, conditions or ["anything in the envelope"], " and "))
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        from ringfence.report.notebook import rules_html

        return rules_html(self)

    def __repr__(self) -> str:
        return f"<RuleSet: {len(self)} rules, {self.n_conditions} conditions, {len(self.schema.features)} features>"
