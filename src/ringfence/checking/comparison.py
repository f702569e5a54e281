"""What a refit or an edit changed: in the rules, and in the verdicts on some rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any

import polars as pl

from ringfence._support.wording import count, first_few, percent
from ringfence.checking import Tally
from ringfence.data.schema import Schema
from ringfence.io.read import Reader
from ringfence.io.sources import list_files, paths_in
from ringfence.model import Model
from ringfence.rules import RuleSet
from ringfence.rules.difference import changed_features, guard_changes, moves, pairs, title
from ringfence.rules.text import spell_name, spell_share

# Each list is cut to so many lines, so that the whole fits on one screen.
_LINES = 4
_CHANGES = {"change": pl.String, "rule": pl.Int32, "title": pl.String, "feature": pl.String, "what": pl.String}


@dataclass(frozen=True)
class Verdicts:
    """The rows that only the new rules flag, with their reasons, and those that only the old ones did, with theirs."""

    flagged_by_both: int
    newly_flagged: Tally
    newly_allowed: Tally

    @property
    def rows(self) -> int:
        return self.newly_flagged.rows

    @classmethod
    def of(cls, old: RuleSet, old_rows: pl.DataFrame, new: RuleSet, new_rows: pl.DataFrame) -> Verdicts:
        """For one batch, as each model prepares it."""
        before = old.is_anomaly(old_rows)
        after = new.is_anomaly(new_rows)
        flagged = new_rows.filter(after & ~before)
        allowed = old_rows.filter(before & ~after)
        return cls(
            int((before & after).sum()),
            Tally(len(after), flagged.height, 0, new.findings(flagged)),
            Tally(len(after), allowed.height, 0, old.findings(allowed)),
        )

    def merge(self, later: Verdicts) -> Verdicts:
        return Verdicts(
            self.flagged_by_both + later.flagged_by_both,
            self.newly_flagged.merge(later.newly_flagged),
            self.newly_allowed.merge(later.newly_allowed),
        )


@dataclass(frozen=True, repr=False)
class Comparison:
    """Prints as one screen.

    `changes` has them all, the largest first. A `change` is "loosened", "tightened", "added" or "removed". `rule` is 0
    for the envelope, and counts as in the new model, or for a removed rule as in the old one. `verdicts` needs rows.
    """

    old: RuleSet
    new: RuleSet
    changes: pl.DataFrame
    verdicts: Verdicts | None

    def text(self, most: int | None = _LINES) -> str:
        """With at most so many lines in each list."""
        lines = [f"Before: {_size(self.old)}. After: {_size(self.new)}."]
        for words, has, lacks in ("New columns", self.new, self.old), ("Columns no longer used", self.old, self.new):
            if names := [spell_name(name) for name in has.schema.names if name not in lacks.schema.names]:
                lines.append(f"{words}: {first_few(names, 2 * most if most else len(names))}.")
        guards = guard_changes(self.old, self.new)[1:]
        lines += _section(
            f"Relations, calendar and entities: {count(len(guards), 'change')}", [*map(str.strip, guards)], most
        )
        if self.changes.is_empty() and not guards:
            lines.append("The rules allow the same rows.")
        for change in "loosened", "tightened", "added", "removed":
            found = self.changes.filter(change=change).rows(named=True)
            noun = "limit" if change in ("loosened", "tightened") else "rule"
            lines += _section(f"{change.capitalize()}: {count(len(found), noun)}", list(map(_line, found)), most)
        if self.verdicts:
            lines += _verdict_lines(self.verdicts, most)
        return "\n".join(lines)

    def __repr__(self) -> str:
        return self.text()


def compare(old: Model | RuleSet, new: Model | RuleSet, data: Any = None) -> Comparison:
    """What the `new` rules loosened, tightened, added and removed, and which verdicts that changes in `data`.

    `data` is a table or the paths of files, which are streamed.

    >>> import ringfence as rf
    >>> from ringfence.simulation import simulate_flows
    >>> model, attacks = rf.fit(simulate_flows(2000)), simulate_flows(0, each_attack=1)
    >>> compare(model, model.allow(attacks[:1]), attacks).verdicts.newly_allowed.flagged
    1
    """
    before = old if isinstance(old, Model) else Model(old)
    after = new if isinstance(new, Model) else Model(new)
    verdicts = None if data is None else reduce(Verdicts.merge, _verdicts(before, after, data))
    return Comparison(before.rules, after.rules, _changes(before.rules, after.rules), verdicts)


def _verdicts(old: Model, new: Model, data: Any) -> Iterator[Verdicts]:
    if not paths_in(data):
        yield Verdicts.of(old.rules, old.prepare(data), new.rules, new.prepare(data))
        return
    # The input may be a pipe, so it is read once for both. Where either model has text in a column, it stays text.
    both = sorted([*old.rules.schema.features, *new.rules.schema.features], key=lambda each: each.kind == "category")
    schema = Schema(tuple({feature.name: feature for feature in both}.values()))
    old_counter = old.rules.new_counter()
    new_counter = new.rules.new_counter()
    for batch in Reader(schema, meter=new.meter).batches(list_files(data)):
        old_rows = old.prepare(old_counter.add(batch.rows))
        new_rows = new.prepare(new_counter.add(batch.rows))
        yield Verdicts.of(old.rules, old_rows, new.rules, new_rows)


def _changes(old: RuleSet, new: RuleSet) -> pl.DataFrame:
    """A change weighs by its size, and by the share of the rows that its rule stands for."""
    weighed: list[tuple[float, tuple]] = []
    for before, after in pairs(old, new):
        if before is not None and after is not None:
            weighed += _moved_limits(old, new, before, after)
        elif after is not None:
            weighed.append(_whole_rule("added", new, after))
        elif before is not None:
            weighed.append(_whole_rule("removed", old, before))
    weighed.sort(key=lambda entry: -entry[0])
    return pl.DataFrame([change for _, change in weighed], schema=_CHANGES, orient="row")


def _moved_limits(old: RuleSet, new: RuleSet, before: int, after: int) -> Iterator[tuple[float, tuple]]:
    features = {feature.name: feature for feature in (*old.schema.features, *new.schema.features)}
    scales = old.scales | new.scales
    share = new.rules[after - 1].share if after else 1.0
    for name, was, now in changed_features(old, new, before, after):
        # A column that came or went is listed once, and not for each rule.
        if after and not (name in old.schema.names and name in new.schema.names):
            continue
        for move in moves(features[name], was, now, scales.get(name, (0, 1))):
            change = "loosened" if move.is_looser else "tightened"
            yield move.weight * share, (change, after, title(new, after), name, move.words)


def _whole_rule(change: str, rules: RuleSet, number: int) -> tuple[float, tuple]:
    share = rules.rules[number - 1].share
    what = f"{spell_share(share)} of rows" if share else count(len(rules.groups[number]), "limit")
    return share, (change, number, title(rules, number), None, what)


def _size(rules: RuleSet) -> str:
    return f"{count(len(rules), 'rule')} with {count(rules.n_conditions, 'condition')}"


def _line(change: dict[str, Any]) -> str:
    if change["feature"] is None:
        return f"{change['title']} ({change['what']})"
    where = change["title"] if change["rule"] else "the envelope"
    return f"{spell_name(change['feature'])}: {change['what']}; in {where}"


def _section(heading: str, entries: list[str], most: int | None) -> list[str]:
    if not entries:
        return []
    shown = entries[:most]
    note = ", of which these matter most" if len(shown) < len(entries) else ""
    return ["", heading + note, *(f"  {entry}" for entry in shown)]


def _verdict_lines(verdicts: Verdicts, most: int | None) -> list[str]:
    before = verdicts.flagged_by_both + verdicts.newly_allowed.flagged
    after = verdicts.flagged_by_both + verdicts.newly_flagged.flagged
    shares = [percent(flagged / max(verdicts.rows, 1)) for flagged in (before, after)]
    summary = (
        f"Of {count(verdicts.rows, 'row')}, {before:,} were flagged ({shares[0]}) and {after:,} are ({shares[1]})."
    )
    lines = ["", summary if before + after > 2 * verdicts.flagged_by_both else f"{summary} No verdict changes."]
    groups = (
        ("Newly allowed: {}, which had been flagged because", verdicts.newly_allowed),
        ("Newly flagged: {}, because", verdicts.newly_flagged),
    )
    for heading, tally in groups:
        if tally.flagged:
            shown = tally.findings.select("rows", "reason").rows()[:most]
            if rest := tally.flagged - sum(rows for rows, _ in shown):
                shown.append((rest, "other reasons"))
            lines.append(heading.format(count(tally.flagged, "row")))
            lines += [f"  {rows:>{len(f'{tally.flagged:,}')},}  {reason}" for rows, reason in shown]
    return lines
