"""The rules as commands print them: whole, or a line or two for each."""

from typing import TYPE_CHECKING

from ringfence.cli.terminal import say
from ringfence.cli.wording import clipped, count, heading, line_width, paragraph, percent

if TYPE_CHECKING:
    from ringfence.model import Model
    from ringfence.rules import RuleSet

_MOST_LINES = 18
_MAIN_RULES = 3  # These get a second line, if there is room.
_MOST_VALUES = 4  # in a list
_INDENT = " " * 11


def show_rules(model: Model, *, brief: bool) -> None:
    rules = model.rules
    verdict = "matches" if model.like else "is normal"
    inside = "is inside the envelope and " if rules.envelope else ""
    title = f"Rules: {len(rules):,}, with {count(rules.n_conditions, 'condition')}"
    if not brief:
        heading(title)
        paragraph(f"A row {verdict} if it {inside}meets all of at least one rule.", "dim")
        for line in (rules.text("the class") if model.like else str(rules)).split("\n"):
            say(f"  {line}", "cyan" if line.startswith("rule") else None)
        return

    heading(f"{title}. A row {verdict} if it {inside}meets one rule")
    spare_lines = _MOST_LINES - len(rules)
    main_rules = min(_MAIN_RULES, spare_lines)
    for number in range(1, min(len(rules), _MOST_LINES) + 1):
        for line in _lines_of(rules, number, is_main=number <= main_rules):
            say(line)
    if rules.guards:
        paragraph(clipped(f"Always: {'; '.join(map(str, rules.guards))}", 2 * line_width() - 20))
    rest = rules.rules[_MOST_LINES:]
    more = f"And {count(len(rest), 'more rule')}, for {percent(sum(rule.share for rule in rest))} of the rows. "
    paragraph(f"{more if rest else ''}`ringfence rules MODEL` prints every limit, and the envelope.", "dim")


def _lines_of(rules: RuleSet, number: int, *, is_main: bool) -> list[str]:
    """The rule's number, share and name, and as many of its telling limits as there is room for."""
    from ringfence.rules.text import describe, spell_name, spell_share

    rule = rules.rules[number - 1]
    name = spell_name(rule.name)
    start = clipped(f"  {number:>2} {spell_share(rule.share):>5} {name}".rstrip(), line_width())
    # What the name says need not be said again.
    unnamed = [own for own in rules.readable_groups[number] if f", {spell_name(own.feature)} " not in f", {name}"]
    limits = [describe(condition, _MOST_VALUES) for condition in unnamed]
    if not rule.conditions:
        limits = ["anything in the envelope"]
    if not limits:
        return [start]
    if name and is_main:
        return [start, clipped(_with_limits(_INDENT + limits[0], ", ", limits[1:]), line_width())]
    return [_with_limits(start, ": " if name else " ", limits)]


def _with_limits(line: str, joint: str, limits: list[str]) -> str:
    for limit in limits:
        if len(line + joint + limit) > line_width():
            break
        line += joint + limit
        joint = ", "
    return line
