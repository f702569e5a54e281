"""What the exports for finished rows share."""

import logging
import re

from ringfence._support.arguments import argument
from ringfence.network.windows import ADDED_COLUMNS
from ringfence.rules import RuleSet
from ringfence.rules.guards.counts import counted_by
from ringfence.rules.text import spell_name

log = logging.getLogger(__name__)

_LONGEST_COMMENT = 120  # nftables takes 128 characters


def prerequisites(rules: RuleSet) -> list[str]:
    """A sentence, also logged, on any columns that the rules need and that no flow log has."""
    of_flows = [name for name in ADDED_COLUMNS if name in rules.schema.names]
    if not (needed := [*of_flows, *map(spell_name, counted_by(rules.guards))]):
        return []
    kind = "per-source window " if of_flows else ""
    cure = f"; for a plain flow log, fit again with {argument('windows=False')}" if of_flows else ""
    sentence = f"The rows must have the {kind}columns {', '.join(needed)}. `ringfence check` writes them{cure}."
    log.warning(sentence)
    return [sentence]


def plain_number(number: float) -> int | float:
    """A whole number without its point, where a reader of either would get the same value."""
    return int(number) if abs(number) <= 2**53 and number == int(number) else float(number)


def plain_title(rules: RuleSet, number: int) -> str:
    """A rule's number and name for a comment, short enough for a firewall and in signs that no engine acts on."""
    name = re.sub(r"[^A-Za-z0-9 _.,+-]", "_", rules.rules[number - 1].name)
    return f"rule {number}: {name}"[:_LONGEST_COMMENT].rstrip(": ")
