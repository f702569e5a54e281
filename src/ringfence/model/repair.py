"""The smallest change that makes a flagged row normal, to the rules and to the detector."""

from collections.abc import Callable
from math import inf, isfinite

import numpy as np
import polars as pl

from ringfence.data.schema import Feature, Rows
from ringfence.rules import Condition, RuleSet
from ringfence.rules.distance import Distances
from ringfence.rules.evaluator import first_rule
from ringfence.rules.explain import spelled
from ringfence.rules.text import spell, spell_name

RULES_TRIED = 3
ANOTHER = "(any other value)"  # for text that a "not in" bars, where the rule has no typical row


def repair(rules: RuleSet, is_anomaly: Callable[[pl.DataFrame], np.ndarray], X: Rows) -> pl.DataFrame:
    """For each row: `repair` in words, `repair_confirmed` if `is_anomaly` accepts it, and the `repaired` features.

    A row is first moved just inside the rule that its reason compares it with. If the detector still objects, ever more
    of its features move towards the rule's typical row, furthest first, and then the next nearest rules are tried.
    """
    source = rules.schema.select(X)
    matrix = rules.schema.encode(X)
    repairer = _Repairer(rules, is_anomaly)
    flagged = (first_rule(matrix, rules.tables) == 0) | is_anomaly(repairer.frame(matrix, matrix, source))
    changed = matrix.copy()
    confirmed = np.ones(len(matrix), bool)
    text = source.select(repairer.text_names)
    waiting = np.flatnonzero(flagged)
    block = repairer.ruler.block
    for start in range(0, len(waiting), block):
        rows = waiting[start : start + block]
        changed[rows], confirmed[rows] = repairer.search(matrix[rows], text[rows] if text.width else text)
    before = repairer.frame(matrix, matrix, source)
    after = repairer.frame(changed, matrix, source)
    return pl.DataFrame(
        {
            "repair": _in_words(before, after),
            "repair_confirmed": pl.Series(confirmed).set(pl.Series(~flagged), None),
            "repaired": after.to_struct(),
        }
    )


class _Repairer:
    """Works on matrices in which text is an index into `vocabulary`: the rules' categories, then typical values."""

    def __init__(self, rules: RuleSet, is_anomaly: Callable[[pl.DataFrame], np.ndarray]) -> None:
        self.rules = rules
        self.is_anomaly = is_anomaly
        self.features = rules.schema.features
        self.text_names = [feature.name for feature in self.features if feature.kind == "category"]
        self.vocabulary = {f.name: [*f.categories, ANOTHER] for f in self.features if f.kind == "category"}
        self.ruler = rules.explainer.ruler
        self.scales = self.ruler.scales
        self.whole = np.array([feature.kind == "whole" for feature in self.features])
        self.typical = np.array(
            [
                [self._number(*pair) for pair in zip(self.features, rule.typical, strict=True)]
                if rule.typical
                else np.full(len(self.features), np.nan)
                for rule in rules.rules
            ]
        )

    def _number(self, feature: Feature, value: float | str | None) -> float:
        if not isinstance(value, str):
            return np.nan if value is None else value
        words = self.vocabulary[feature.name]
        if value not in words:
            words.append(value)
        return words.index(value)

    def frame(self, changed: np.ndarray, original: np.ndarray, text: pl.DataFrame) -> pl.DataFrame:
        columns = []
        for feature, new, old in zip(self.features, changed.T, original.T, strict=True):
            column = pl.Series(feature.name, new, nan_to_null=True)
            if feature.kind == "category":
                words = pl.Series(self.vocabulary[feature.name]).gather(column.clip(0).cast(pl.UInt32))
                column = text[feature.name].cast(pl.String).zip_with(pl.Series(new == old), words)
            columns.append(column)
        return pl.DataFrame(columns)

    def search(self, rows: np.ndarray, text: pl.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        distances = self.ruler.measure(rows)
        # A row that only the detector flags stays in a rule that allows it, however rare that rule is.
        costs = distances.costs[:, 1:]
        ranking = np.lexsort((costs, costs > self.ruler.base_costs[1:]), axis=1)
        best = self._inside(rows, distances, ranking[:, 0])
        done = np.zeros(len(rows), bool)
        for rule in ranking.T[:RULES_TRIED]:
            inside = self._inside(rows, distances, rule)
            target = self.typical[rule]
            movable = ~np.isnan(target) & (target != inside)
            with np.errstate(all="ignore"):
                gaps = abs(np.arcsinh((target - inside) / self.scales[:, 1]))
            gaps = np.where(movable, np.nan_to_num(gaps, nan=1, posinf=1), -1)
            rank = np.argsort(np.argsort(-gaps, axis=1, kind="stable"), axis=1)
            for count, share in _steps(len(self.features)):
                if not (waiting := np.flatnonzero(~done)).size:
                    return best, done
                moved = self._between(inside[waiting], target[waiting], share)
                trial = np.where((movable & (rank < count))[waiting], moved, inside[waiting])
                tried = self.frame(trial, rows[waiting], text[waiting] if text.width else text)
                passed = ~self.rules.is_anomaly(tried) & ~self.is_anomaly(tried)
                best[waiting[passed]] = trial[passed]
                done[waiting[passed]] = True
        return best, done

    def _between(self, start: np.ndarray, target: np.ndarray, share: float) -> np.ndarray:
        smooth = np.isfinite(start) & np.isfinite(target) & (self.scales[:, 1] > 0) & (share < 1)
        with np.errstate(all="ignore"):
            step = share * (target - start)
            unit = np.maximum(10 ** (np.floor(np.log10(abs(step))) - 1), self.whole)  # two digits of the move
            moved = pl.Series((np.rint((start + step) / unit) * unit).ravel()).round_sig_figs(15).to_numpy()
        return np.where(smooth, moved.reshape(start.shape), target)

    def _inside(self, rows: np.ndarray, distances: Distances, rule: np.ndarray) -> np.ndarray:
        """Each row with just what it breaks in the envelope and its `rule` moved to the nearest allowed value."""
        result = rows.copy()
        breaches = self.ruler.breaches(distances, rule + 1)
        for index in np.unique(breaches.condition):
            condition = self.rules.explainer.conditions[index]
            column = self.ruler.features[index]
            broken = breaches.row[breaches.condition == index]
            typical = self.typical[rule[broken], column]
            result[broken, column] = self._allowed(condition, column, result[broken, column], typical)
        return result

    def _allowed(self, condition: Condition, column: int, values: np.ndarray, typical: np.ndarray) -> np.ndarray:
        feature = self.features[column]
        low, high = condition.span or (inf, -inf)
        if condition.span and not feature.is_nominal:
            usual = np.where(np.isfinite(typical), typical, self.scales[column, 0])
            return np.where(np.isfinite(values), values, usual).clip(low, high)
        members = [ANOTHER] if condition.negated else [*condition.values, *filter(isfinite, (low, high)), None]
        return np.where(np.isnan(typical), self._number(feature, members[0]), typical)


def _steps(width: int) -> list[tuple[int, float]]:
    """(How many features move, by what share of the way), from the least change to the most."""
    counts = [2**power for power in range(width.bit_length() + 1) if 2**power < 2 * width]
    return [(0, 1), *((count, share) for count in counts for share in (0.5, 1))]


def _in_words(before: pl.DataFrame, after: pl.DataFrame) -> pl.Series:
    parts = []
    for old, new in zip(before, after, strict=True):
        if old.dtype == pl.String:
            spellings = {value: spell(value) for value in pl.concat([old, new]).drop_nulls().unique()}
            words = [pl.lit(column.replace(spellings).fill_null("missing")) for column in (old, new)]
        else:
            words = [spelled(pl.lit(column)) for column in (old, new)]
        change = pl.format("{} from {} to {}", pl.lit(spell_name(old.name)), *words)
        parts.append(pl.when(pl.lit(old.ne_missing(new))).then(change))
    return pl.select(pl.concat_str(parts, separator="; ", ignore_nulls=True).replace("", None)).to_series()
