"""A ceiling for each busy service, for rules that a packet filter will enforce.

Extraction prefers short rules, and often tells kinds of flow apart by lower bounds alone. A filter cannot test those,
so a name look-up could grow as large as the largest download. Here such a service gets rules of its own.

Meters also write an ICMP code, or 0, in the place of a port. Such a number is tied to the protocols that it came with,
or a filter would open that TCP and UDP port.
"""

from dataclasses import replace
from math import inf

import numpy as np
import polars as pl

from ringfence.export.policy import upper_bound
from ringfence.export.sight import COUNTERS, quantities
from ringfence.network.meters import TCP, UDP, protocol_number
from ringfence.rules import Condition, Rule, RuleSet
from ringfence.rules.text import shortest_decimal

# Even if sizes have a tail of 1/x, at most one flow in HEADROOM * FEWEST_FLOWS passes a ceiling.
FEWEST_FLOWS, HEADROOM = 30, 10
MOST_SERVICES = 8


def with_ceilings(rules: RuleSet, normal: pl.DataFrame) -> RuleSet:
    """`rules`, allowing no busy port far more than its `normal` flows carry. The verdict on those does not change."""
    columns = quantities(rules.schema.names)
    numbers = {feature.name for feature in rules.schema.features if feature.kind != "category"}
    counters = [columns[quantity] for quantity in COUNTERS if columns.get(quantity) in numbers]
    ports = next((c for c in rules.envelope if c.feature == columns.get("port") and c.feature in numbers), None)
    if ports is None:
        return rules

    allowed = normal.filter(~rules.is_anomaly(normal))
    if "protocol" in columns:
        rules = _without_false_ports(rules, ports, columns["protocol"], allowed)
    used = allowed[ports.feature].cast(pl.Float64).to_numpy()
    counts = {port: int((used == port).sum()) for port in ports.values if port}  # 0 stands for no port
    for port in sorted(counts, key=lambda port: -counts[port])[:MOST_SERVICES]:
        if counters and counts[port] >= FEWEST_FLOWS:
            flows = allowed.filter(used == port)
            largest = np.nanmax(flows.select(counters).cast(pl.Float64).to_numpy(), axis=0, initial=0)
            ceilings = {name: _ceiling(most) for name, most in zip(counters, largest, strict=True) if 0 < most < inf}
            rules = _set_apart(rules, ports, float(port), set(rules.first_rule(flows)), ceilings)

    shares = np.bincount(rules.first_rule(normal), minlength=len(rules) + 1)[1:] / len(normal)
    counted = (replace(rule, share=float(share)) for rule, share in zip(rules.rules, shares, strict=True))
    return RuleSet(rules.schema, rules.envelope, counted, rules.scales)


def _without_false_ports(rules: RuleSet, ports: Condition, protocol: str, allowed: pl.DataFrame) -> RuleSet:
    """Take the ports that no TCP or UDP flow has used out of each rule that would open them for those protocols."""
    is_text = any(feature.name == protocol and feature.kind == "category" for feature in rules.schema.features)
    cells = allowed[protocol].cast(pl.String if is_text else pl.Float64)
    transports = [cell for cell in cells.drop_nulls().unique() if protocol_number(cell) in (TCP, UDP)]
    is_portless = (~cells.is_in(transports)).fill_null(False).to_numpy()
    used = allowed[ports.feature].cast(pl.Float64).to_numpy()
    false_ports = set(used[is_portless]).difference(used[~is_portless]).intersection(ports.values)
    first_rules = rules.first_rule(allowed)

    result = []
    for number, rule in enumerate(rules.rules, 1):
        own = {condition.feature: condition for condition in rule.conditions}
        reach = own.get(ports.feature, ports)
        opened = tuple(port for port in reach.values if port in false_ports)
        if not opened or (protocol in own and not any(map(own[protocol].passes, transports))):
            result.append(rule)
            continue
        if (served := (first_rules == number) & np.isin(used, opened)).any():
            protocols = Condition(protocol, values=tuple(cells.filter(served).unique().sort()))
            result.append(_changed(rule, Condition(ports.feature, values=opened), protocols))
        result += _without_ports(rule, reach, opened)
    return RuleSet(rules.schema, rules.envelope, result, rules.scales)


def _without_ports(rule: Rule, reach: Condition, ports: tuple[float | str, ...]) -> list[Rule]:
    """The rule for the rest of its `reach`, if any is left."""
    rest = replace(reach, values=tuple(value for value in reach.values if value not in ports))
    return [_changed(rule, rest)] if rest.values or rest.span or rest.missing else []


def _ceiling(largest: float) -> float:
    return shortest_decimal(HEADROOM * largest, 1.5 * HEADROOM * largest, 0)


def _set_apart(rules: RuleSet, ports: Condition, port: float, needed: set[int], ceilings: dict[str, float]) -> RuleSet:
    """Take `port` out of each rule that would let it pass a ceiling, and give it a lower copy of those `needed`."""
    envelope = {condition.feature: condition for condition in rules.envelope}
    result = []
    for number, rule in enumerate(rules.rules, 1):
        own = {condition.feature: condition for condition in rule.conditions}
        bounds = {name: [group[name] for group in (own, envelope) if name in group] for name in ceilings}
        loose = [name for name in ceilings if min(map(upper_bound, bounds[name]), default=inf) > 2 * ceilings[name]]
        reach = own.get(ports.feature, ports)
        low, high = reach.span or (inf, -inf)  # a condition cannot leave one port out of a range
        if not loose or port not in reach.values or low <= port <= high:
            result.append(rule)
            continue
        if number in needed:
            lower = (_capped(own.get(name) or _open(name, envelope), ceilings[name]) for name in loose)
            result.append(_changed(rule, Condition(ports.feature, values=(port,)), *lower))
        result += _without_ports(rule, reach, (port,))
    return RuleSet(rules.schema, rules.envelope, result, rules.scales)


def _open(name: str, envelope: dict[str, Condition]) -> Condition:
    return Condition(name, (-inf, inf), missing=name not in envelope or envelope[name].missing)


def _capped(condition: Condition, ceiling: float) -> Condition:
    span = condition.span and (condition.span[0], min(condition.span[1], ceiling))
    return replace(condition, span=span, values=tuple(value for value in condition.values if float(value) <= ceiling))


def _changed(rule: Rule, *conditions: Condition) -> Rule:
    new = {condition.feature for condition in conditions}
    return replace(rule, conditions=(*conditions, *(old for old in rule.conditions if old.feature not in new)))
