"""Rules as a Sigma rule that matches anomalous rows.

It uses no modifier but the comparisons, as most back ends refuse `cased` or `exists`. So text matches in any case.
"""

import logging
import sys
import uuid
from collections.abc import Sequence
from dataclasses import replace
from math import inf, isfinite
from typing import Any

import yaml

from ringfence._support.arguments import argument
from ringfence.data.schema import Feature
from ringfence.errors import InputError
from ringfence.export.rows import plain_number, plain_title, prerequisites
from ringfence.export.sigma_sources import Source, literal_text, source_of
from ringfence.network.meters import WINDOW_COLUMNS
from ringfence.rules import Condition, RuleSet

log = logging.getLogger(__name__)


def write(rules: RuleSet, table: str | None = None) -> str:
    source = source_of(rules.schema.names, table)
    if unusable := [name for name in rules.schema.names if "|" in name or not name]:
        raise InputError(
            f"Sigma cannot name the column {unusable[0]!r}: it has no way to quote a field. Rename it, and fit again."
        )
    detection = _Detection(rules, source).written()
    about = "Matches rows that break a condition named always, or some condition of every rule."
    names = [f"{plain_title(rules, number)}." for number, rule in enumerate(rules.rules, 1) if rule.name]
    rule = {
        "title": "Outside What Ringfence Learned as Normal",
        "id": str(uuid.uuid5(uuid.NAMESPACE_OID, repr((source.logsource, detection)))),
        "status": "experimental",
        "description": " ".join([about, *_caveats(rules, source), *names]),
        "logsource": source.logsource,
        "detection": detection,
        "falsepositives": ["Normal rows, at the false-alarm rate that the model was fitted with"],
        "level": "medium",
    }
    return yaml.safe_dump(rule, sort_keys=False, allow_unicode=True, width=120)


def _caveats(rules: RuleSet, source: Source) -> list[str]:
    """Sentences, also logged, on what the rule needs or leaves out."""
    caveats = []
    if rules.guards:
        caveats.append("The relations, the calendar and the entities' pasts are left out, as Sigma cannot test them.")
    if source.is_native and any(name in WINDOW_COLUMNS for name in rules.schema.names):
        caveats.append(
            "The per-source counts are left out, as this log has none. To match the output of `ringfence check` "
            f"instead, name its log source with {argument('table')}."
        )
    if cased := [repr(feature.name) for feature in rules.schema.features if _is_cased(feature, source)]:
        caveats.append(
            f"Sigma ignores case, which tells the values of {', '.join(cased)} apart. So a listed value passes in any "
            "case, and no single value is barred."
        )
    for sentence in caveats:
        log.warning(sentence)
    return caveats if source.is_native else caveats + prerequisites(rules.boxes)


def _is_cased(feature: Feature, source: Source) -> bool:
    """Whether two of a feature's values may differ in case alone."""
    if feature.kind != "category" or not feature.categories:
        return False
    return feature.name in source.cased or len(set(map(str.lower, feature.categories))) < len(feature.categories)


class _Detection:
    """Gathers the named searches. Each test is true or false for a missing value, never unknown as SQL's would be."""

    def __init__(self, rules: RuleSet, source: Source) -> None:
        self.rules = rules
        self.source = source
        self.features = {feature.name: feature for feature in rules.schema.features}
        self.searches: dict[str, Any] = {}

    def written(self) -> dict[str, Any]:
        envelope = self._all_of("always", self.rules.envelope)
        always = dict(self.searches)
        rules = [self._all_of(f"rule{number}", rule.conditions) for number, rule in enumerate(self.rules.rules, 1)]
        normal = [envelope] if envelope else []
        if all(rules):
            normal.append(f"({' or '.join(rules)})")
        if not normal:
            raise InputError("These rules allow every row, so there is nothing to export.")
        # A rule that allows everything leaves the searches of the others unused.
        return (self.searches if all(rules) else always) | {"condition": f"not ({' and '.join(normal)})"}

    def _all_of(self, name: str, conditions: Sequence[Condition]) -> str:
        """Empty if every row passes."""
        terms = [self._passes(f"{name}_{number}", condition) for number, condition in enumerate(conditions, 1)]
        joined = " and ".join(filter(None, terms))
        return f"({joined})" if joined else ""

    def _passes(self, name: str, condition: Condition) -> str:
        if self.source.is_native and condition.feature in WINDOW_COLUMNS:
            return ""
        feature = self.features[condition.feature]
        if condition.negated and _is_cased(feature, self.source):
            # To bar one spelling would bar the others too, which the rules may allow.
            condition = replace(condition, values=())
        takes_any_value = condition.span == (-inf, inf) or (condition.negated and not condition.values)
        if takes_any_value and condition.missing:
            return ""
        missing = f"missing_{self.rules.schema.names.index(condition.feature) + 1}"
        self.searches[missing] = self._missing(feature)
        if takes_any_value:
            return f"not {missing}"
        if not (ways := self._ways(condition)):
            return missing if condition.missing else f"({missing} and not {missing})"
        self.searches[name] = ways[0] if len(ways) == 1 else ways
        # One `not` around both tests keeps them whole in Lucene, which has no way to say "this, or not that".
        if condition.missing:
            barred = name if condition.negated else f"not {name}"
            return f"not ({barred} and not {missing})"
        return f"(not {name} and not {missing})" if condition.negated else f"({name} and not {missing})"

    def _missing(self, feature: Feature) -> Any:
        field = self.source.field(feature.name)
        blanks = [blank for blank in self.source.blanks if blank not in feature.categories]
        return [{field: None}, {field: blanks}] if feature.kind == "category" and blanks else {field: None}

    def _ways(self, condition: Condition) -> list[dict[str, Any]]:
        """Searches of which any one finds a value that the condition lists, or that lies in its range."""
        field = self.source.field(condition.feature)
        if self.features[condition.feature].kind == "category":
            texts = [literal_text(str(value)) for value in condition.values]
            return [{field: texts}] if texts else []
        if field in self.source.truth_values:
            return [{field: truth} for truth in (False, True) if condition.passes(float(truth))]

        ways: list[dict[str, Any]] = []
        if numbers := [plain_number(float(value)) for value in condition.values if isfinite(float(value))]:
            ways.append({field: numbers})
        # Sigma has no infinity.
        if inf in condition.values:
            ways.append({f"{field}|gt": sys.float_info.max})
        if -inf in condition.values:
            ways.append({f"{field}|lt": -sys.float_info.max})
        if condition.span:
            bounds = zip(("gte", "lte"), condition.span, strict=True)
            ways.append({f"{field}|{test}": plain_number(bound) for test, bound in bounds if isfinite(bound)})
        return ways
