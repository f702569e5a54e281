"""What a packet filter can soundly enforce of a rule set.

Rules describe finished flows, but a filter sees counters that start at zero, and a lower bound would drop every first
packet. So only protocols, ports and upper bounds are kept. Counters never fall: a flow that has left every allowance
cannot come back, and one that the rules allow never leaves.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from math import floor, inf
from typing import Any

import numpy as np
import polars as pl

from ringfence._support.arguments import argument
from ringfence._support.runs import runs
from ringfence._support.wording import first_few
from ringfence.data.schema import Feature
from ringfence.errors import InputError
from ringfence.export.expression import passes
from ringfence.export.sight import FILTERS, quantities
from ringfence.network.meters import ICMP, TCP, UDP, Quantity, protocol_name, protocol_number
from ringfence.rules import Condition, Rule, RuleSet

Limits = dict[Quantity, int]

PORTS = 65536
# ICMP is never judged: path MTU and neighbour discovery depend on it.
OTHER_PROTOCOLS = frozenset(range(256)) - {TCP, UDP, *ICMP}
_SCTP = 132
_UNREACHABLE = 2**63  # no counter gets this far


@dataclass(frozen=True, eq=False)
class Allowance:
    """Flows of `protocols` to `ports` may run until a counter exceeds its limit.

    `protocols` is TCP alone, UDP alone, or others, which have no ports. `ports` has a flag for each port. `rule` is the
    number of the rule that this comes from.
    """

    rule: int
    protocols: frozenset[int]
    ports: np.ndarray
    limits: Limits

    @property
    def transport(self) -> str | None:
        """Either "tcp" or "udp", or None for the other protocols."""
        return None if self.protocols <= OTHER_PROTOCOLS else protocol_name(min(self.protocols))

    @cached_property
    def _port_bits(self) -> int:
        return int.from_bytes(np.packbits(self.ports).tobytes())

    def covers(self, other: Allowance) -> bool:
        return (
            other.protocols <= self.protocols
            and other._port_bits & self._port_bits == other._port_bits
            and all(other.limits.get(counter, inf) <= limit for counter, limit in self.limits.items())
        )


@dataclass(frozen=True)
class Policy:
    """The flows that `target` lets run. `columns` has the feature of `rules` behind each quantity that it tests."""

    rules: RuleSet
    target: str
    columns: dict[Quantity, Feature]
    allowances: tuple[Allowance, ...]

    @classmethod
    def of(cls, rules: RuleSet, target: str) -> Policy:
        if target not in FILTERS:
            raise InputError(f"{target!r} is no packet filter. Choose one of: {', '.join(FILTERS)}.")
        columns = _columns(rules, target)
        kept: list[Allowance] = []
        for number, rule in enumerate(rules.rules, 1):
            for new in _allowances(number, (*rules.envelope, *rule.conditions), columns, FILTERS[target].counted):
                if not any(old.covers(new) for old in kept):
                    kept = [*(old for old in kept if not new.covers(old)), new]
        return cls(rules, target, columns, tuple(kept))

    def as_rules(self) -> RuleSet:
        """The same, as rules for finished flows."""
        protocol = self.columns.get("protocol")
        port = self.columns.get("port")
        spellings = _spellings(protocol) if protocol else []
        rules = []
        for allowance in (*self.allowances, Allowance(0, frozenset(ICMP), np.ones(PORTS, bool), {})):
            conditions = [
                Condition(self.columns[counter].name, (-inf, limit), missing=True)
                for counter, limit in allowance.limits.items()
            ]
            if protocol:
                cells = {cell: None for number, cell in spellings if number in allowance.protocols}
                conditions.append(Condition(protocol.name, values=tuple(cells)))
            elif allowance.transport != "tcp":
                continue  # rows that name no protocol are held to TCP's limits, which are the strictest
            if port and not allowance.ports.all():
                # A condition has one range, so the longest run of ports gets it, and the others are listed.
                low, high = max(runs(allowance.ports), key=lambda run: run[1] - run[0])
                others = (p for p in np.flatnonzero(allowance.ports).tolist() if not low <= p <= high)
                conditions.append(Condition(port.name, (low, high), tuple(others)))
            rules.append(Rule(tuple(conditions)))
        nothing = Rule((Condition(self.rules.schema.names[0]),))
        return RuleSet(self.rules.schema, (), rules or [nothing])


def ranges(flags: np.ndarray, separator: str) -> list[str]:
    """The runs of true flags as text, such as "53" and "1024:65535"."""
    return [str(low) if low == high else f"{low}{separator}{high}" for low, high in runs(flags)]


def _columns(rules: RuleSet, target: str) -> dict[Quantity, Feature]:
    features = {feature.name: feature for feature in rules.schema.features}
    seen = {
        quantity: features[name]
        for quantity, name in quantities(features).items()
        if quantity == "protocol" or features[name].kind != "category"
    }
    if unseen := [name for name, feature in features.items() if feature not in seen.values()]:
        fit_for = argument(f"target={target!r}")
        raise InputError(
            f"The rules use columns that {target} cannot see, or would measure differently: {first_few(unseen, 6)}. "
            f"Fit a model on what it can see, with {fit_for}, or export this one to sql or sigma."
        )
    tested = "protocol", "port", *FILTERS[target].counters
    return {quantity: feature for quantity, feature in seen.items() if quantity in tested}


def _allowances(
    rule: int, conditions: Sequence[Condition], columns: dict[Quantity, Feature], counted: tuple[int, ...] | None
) -> Iterator[Allowance]:
    """What one rule's `conditions` allow of TCP, of UDP and of the other protocols. Only `counted` ones have limits."""
    protocols = set(range(256))
    ports = np.ones(PORTS, bool)
    allows_no_port = True
    limits: Limits = {}
    for quantity, feature in columns.items():
        own = [condition for condition in conditions if condition.feature == feature.name]
        if quantity == "protocol":
            numbers, cells = zip(*_spellings(feature), strict=True)
            protocols = set(np.array(numbers)[_passing(own, feature, cells)].tolist())
        elif quantity == "port":
            ports = _passing(own, feature, np.arange(PORTS))
            # For a flow without ports, meters write 0 or nothing.
            allows_no_port = bool(ports[0]) or all(condition.missing for condition in own)
        elif (limit := min(map(upper_bound, own), default=inf)) < _UNREACHABLE:
            limits[quantity] = floor(limit)
    if any(limit < 0 for limit in limits.values()):
        return

    everywhere = np.ones(PORTS, bool)
    others: frozenset[int] = frozenset()
    if allows_no_port:
        others = OTHER_PROTOCOLS
    elif ports.any() and "protocol" in columns:
        others = frozenset([_SCTP])  # It has ports too, although they are not tested.
    for group, reach in (({TCP}, ports), ({UDP}, ports), (others, everywhere)):
        if (members := frozenset(protocols & group)) and reach.any():
            is_counted = counted is None or members <= set(counted)
            yield Allowance(rule, members, reach, limits if is_counted else {})


def upper_bound(condition: Condition) -> float:
    """The largest number that passes; -1 if none does."""
    return max(-1, *(condition.span or (-1, -1)), *map(float, condition.values))


def _passing(conditions: Sequence[Condition], feature: Feature, cells: Any) -> np.ndarray:
    frame = pl.DataFrame({feature.name: cells})
    flags = np.ones(len(frame), bool)
    for condition in conditions:
        flags &= frame.select(passes(condition, feature)).to_series().to_numpy()
    return flags


@lru_cache(1)
def _spellings(feature: Feature) -> list[tuple[int, Any]]:
    """Each IP protocol number, with each cell that may stand for it in the column `feature`."""
    named = [(protocol_number(cell), cell) for cell in feature.categories]
    # Zeek writes "unknown_transport", and CICFlowMeter 0, for whatever has no name of its own.
    vague = [cell for number, cell in named if not number]
    pairs = []
    for number in range(256):
        cells = [cell for known, cell in named if known == number]
        unseen = protocol_name(number) if feature.kind == "category" else number
        if not cells:
            cells = [unseen, *vague] if number in OTHER_PROTOCOLS else [unseen]
        pairs += [(number, cell) for cell in cells]
    return pairs
