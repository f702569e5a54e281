"""Rules in the languages of other tools.

A database or a SIEM sees finished rows, and gets the rules exactly: `sql`, `sigma` and `expression`. A packet filter
sees running flows, and gets what can be enforced on those: `policy` works that out, and `nftables`, `iptables` and
`signatures` write it down.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ringfence.errors import InputError
from ringfence.export.figures import Figures, assess, describe_figures
from ringfence.export.sight import FILTERS, visible_columns

if TYPE_CHECKING:
    from ringfence.rules import RuleSet

__all__ = ["FILTERS", "TARGETS", "assess", "describe_figures", "enforced_rules", "export", "visible_columns"]

_SCOPE = ("hosts", "exempt", "admin_port", "enforce", "table")
# Each target's module, and the options that it takes. Modules load on first use, as some import a large library.
_WRITERS = {
    "sql": ("sql", ("dialect", "table")),
    "sigma": ("sigma", ("table",)),
    "nftables": ("nftables", (*_SCOPE, "interface")),
    "iptables": ("iptables", (*_SCOPE, "interface")),
    "snort": ("signatures", _SCOPE),
    "suricata": ("signatures", _SCOPE),
    "polars": ("expression", ()),
}
TARGETS = tuple(target for target in _WRITERS if target != "polars")  # those that are text


def export(rules: RuleSet, target: str, *, measured: dict[str, Figures] | None = None, **options: Any) -> Any:
    """`rules` as text for one of `TARGETS`, or for "polars" as an expression that is true for anomalous rows.

    "sql" takes `dialect` and `table`. Packet filters take `hosts`, `interface`, `exempt`, `admin_port` and `enforce`,
    and quote the figures in `measured`, which `assess` gives.

    >>> from ringfence.data.schema import Feature, Schema
    >>> from ringfence.rules import Condition, Rule, RuleSet
    >>> rules = RuleSet(Schema((Feature("size", "whole"),)), (Condition("size", (0, 1500)),), (Rule(()),))
    >>> import sqlite3
    >>> database = sqlite3.connect(":memory:")
    >>> _ = database.execute("CREATE TABLE packets AS SELECT 60 AS size UNION SELECT 9000")
    >>> database.execute(export(rules, "sql", dialect="sqlite", table="packets")).fetchall()
    [(9000, 4.556, 'size is 9000; the envelope allows at most 1500')]
    """
    if target not in _WRITERS:
        raise InputError(f"Cannot export to {target!r}. Choose one of: {', '.join(_WRITERS)}.")
    module, accepted = _WRITERS[target]
    if foreign := [name for name in options if name not in accepted]:
        takes = ", ".join(accepted) or "no options"
        raise InputError(f"An export to {target} has no use for {', '.join(foreign)}. It takes {takes}.")
    write = import_module(f"ringfence.export.{module}").write
    if target not in FILTERS:
        return write(rules, **options)

    from ringfence.export.policy import Policy
    from ringfence.export.scope import Scope
    from ringfence.export.statement import statement

    policy = Policy.of(rules, target)
    scope = Scope.parse(**options)
    return write(policy, scope, statement(policy, scope, (measured or {}).get(target)))


def enforced_rules(rules: RuleSet, target: str) -> RuleSet:
    """What a packet filter enforces of `rules`: protocols, ports and upper bounds. It flags no row that they allow."""
    from ringfence.export.policy import Policy

    return Policy.of(rules, target).as_rules()
