"""What each rule stands for, in a sentence about its rows: their service or category, and their typical sizes."""

import numpy as np
import polars as pl

from ringfence.data.names import role
from ringfence.data.schema import Feature
from ringfence.labels import as_text
from ringfence.rules import RuleSet
from ringfence.rules.text import spell, spell_share

_MOST_CATEGORIES = 3
_MOST_NUMBERS = 3
_FEWEST_ROWS = 20
_WORTH_NAMING = 0.2  # of a rule's rows

# What usually runs on a port, and the names of the protocols' numbers.
_MEANINGS = {
    "port": {"21": "FTP", "22": "SSH", "23": "Telnet", "25": "mail", "53": "DNS", "67": "DHCP", "80": "web"}
    | {"88": "Kerberos", "123": "time", "137": "NetBIOS", "161": "SNMP", "389": "LDAP", "443": "HTTPS", "445": "SMB"}
    | {"587": "mail", "993": "mail", "3306": "MySQL", "3389": "remote desktop", "5353": "mDNS", "5432": "PostgreSQL"},
    "protocol": {"1": "ICMP", "6": "TCP", "17": "UDP"},
}


def portrait(rules: RuleSet, number: int, own: pl.DataFrame | None) -> str:
    """From the rule's `own` rows in a sample; where those are few, from the typical row that the rule holds.

    >>> rules = RuleSet.from_json('{"features": [{"name": "port", "kind": "code"}], "rules": [{"conditions": []}]}')
    >>> portrait(rules, 1, pl.DataFrame({"port": [443] * 30 + [80] * 10}))
    'rows with port 443 (HTTPS, 75%) or 80 (web, 25%)'
    """
    rule = rules.rules[number - 1]
    features = rules.schema.features
    typical = dict(zip(rules.schema.names, rule.typical, strict=False))
    is_sampled = own is not None and own.height >= _FEWEST_ROWS

    categories = []
    for feature in sorted(features, key=lambda feature: role(feature.name) not in _MEANINGS):
        if not feature.is_nominal:
            continue
        if own is not None and is_sampled:
            values = _commonest(feature, own[feature.name])
        else:
            values = [] if (value := typical.get(feature.name)) is None else [_worded(feature, spell(value))]
        if values:
            categories.append(f"{feature.name} {' or '.join(values)}")

    amounts = [condition.feature for condition in rule.conditions]
    amounts = [name for name in amounts if not features[rules.schema.names.index(name)].is_nominal]
    numbers = [f"{name} {rounded(value)}" for name in amounts if isinstance(value := typical.get(name), float | int)]
    sizes = f"typically {', '.join(numbers[:_MOST_NUMBERS])}" if numbers else ""
    if not categories:
        return f"rows that have {sizes}" if sizes else ""
    return "; ".join(filter(None, [f"rows with {', '.join(categories[:_MOST_CATEGORIES])}", sizes]))


def rounded(number: float) -> str:
    """
    >>> rounded(12345.678), rounded(0.123456), rounded(np.nan)
    ('12,346', '0.1235', 'missing')
    """
    if np.isnan(number):
        return "missing"
    return f"{number:,.0f}" if 1000 <= abs(number) < 1e15 else f"{number:.4g}"


def _commonest(feature: Feature, values: pl.Series) -> list[str]:
    shares = as_text(values).alias("value").value_counts(normalize=True, name="share").drop_nulls()
    top = shares.filter(pl.col("share") >= _WORTH_NAMING).sort("share", "value", descending=[True, False]).head(2)
    return [_worded(feature, value, spell_share(share) if share < 1 else None) for value, share in top.rows()]


def _worded(feature: Feature, value: str, share: str | None = None) -> str:
    meaning = _MEANINGS.get(role(feature.name) or "", {}).get(value)
    notes = ", ".join(filter(None, [meaning, share]))
    return f"{value} ({notes})" if notes else value
