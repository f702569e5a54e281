"""Why rows are flagged, in words: each row's cause, the group that it is compared with, and what that group allows."""

from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from ringfence._support.parallel import map_blocks
from ringfence.rules.causes import NO_COLUMN, find_causes
from ringfence.rules.distance import Breaches, Distances, Ruler
from ringfence.rules.severity import UNMEASURED, SeverityScale
from ringfence.rules.text import Fault, allowed, group_label, spell, spell_name

if TYPE_CHECKING:
    from ringfence.rules.ruleset import RuleSet

# A reason gives a number to this many digits, and a large one still to the cent.
_DIGITS = 6
_DECIMALS = 2


class Explainer:
    """Works out the accounts of the rows that one rule set flags.

    Attributes:
        conditions: those of the envelope and of each rule, in the order of the evaluator's tables.
        wordings: for each of them and each `Fault`: rule, feature, allowed, and `name` and `group` as printed.
        precedence: each feature's place where breaches tie. The more rarely it is breached, the sooner it comes.
    """

    def __init__(self, rules: RuleSet) -> None:
        self.schema = rules.schema
        self.ruler = Ruler(rules)
        self.conditions = [condition for group in rules.groups for condition in group]
        self._severities = SeverityScale(rules.schema, self.ruler, rules.rarities)
        self._names = pl.Series([spell_name(name) for name in rules.schema.names])
        self._bounds = np.unique(rules.tables.spans)

        ranked = sorted(rules.schema.names, key=lambda name: (rules.rarities.get(name, UNMEASURED).breached, name))
        places = {name: place for place, name in enumerate(ranked)}
        self.precedence = np.array([places[name] for name in rules.schema.names])

        labels = [group_label(rules.rules, number) for number in range(len(rules.groups))]
        self.wordings = pl.DataFrame(
            [
                (number, condition.feature, allowed(condition, fault), spell_name(condition.feature), labels[number])
                for number, group in enumerate(rules.readable_groups)
                for condition in group
                for fault in Fault
            ],
            schema={"rule": pl.Int32} | dict.fromkeys(("feature", "allowed", "name", "group"), pl.String),
            orient="row",
        )

    def accounts(self, matrix: np.ndarray, rows: np.ndarray, source: pl.DataFrame | None) -> pl.DataFrame:
        """For each of the flagged `rows` of the matrix: its severity, its lead in words, and the rest of its cause.

        `source` has the text that a matrix cannot hold.
        """

        def in_block(block: slice) -> tuple[np.ndarray, ...]:
            own = matrix[rows[block]]
            distances = self.ruler.measure(own)
            return self._severities_of(own, distances), *find_causes(self.ruler, distances, self.precedence)

        blocks = map_blocks(in_block, len(rows), self.ruler.block) or [in_block(slice(0))]
        severities, lead, second, third, has_more = map(np.concatenate, zip(*blocks, strict=True))
        companions = pl.DataFrame(
            {
                "severity": severities,
                "second": self._phrases(matrix, rows, second, source),
                "third": self._phrases(matrix, rows, third, source),
                "has_more": has_more,
            }
        )
        return self._worded(matrix, rows, lead, source).hstack(companions)

    def severities(self, matrix: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Of the flagged `rows` of the matrix, at less cost than their whole accounts."""

        def in_block(block: slice) -> np.ndarray:
            own = matrix[rows[block]]
            return self._severities_of(own, self.ruler.measure(own))

        return np.concatenate(map_blocks(in_block, len(rows), self.ruler.block) or [np.zeros(0)])

    def _severities_of(self, matrix: np.ndarray, distances: Distances) -> np.ndarray:
        return self._severities.of(matrix, self.ruler.breaches(distances, distances.nearest))

    def breaches(self, matrix: np.ndarray, rows: np.ndarray) -> Breaches:
        """All that the flagged `rows` of the matrix break, in the envelope and in their nearest rules."""

        def in_block(block: slice) -> Breaches:
            distances = self.ruler.measure(matrix[rows[block]])
            found = self.ruler.breaches(distances, distances.nearest)
            return found._replace(row=rows[block][found.row])

        blocks = map_blocks(in_block, len(rows), self.ruler.block) or [in_block(slice(0))]
        return Breaches(*map(np.concatenate, zip(*blocks, strict=True)))

    def worded_breaches(self, matrix: np.ndarray, rows: np.ndarray, source: pl.DataFrame | None) -> pl.DataFrame:
        """The `breaches` in words, each row's worst first. A value outside the envelope is cited there alone."""
        found = self.breaches(matrix, rows)
        worded = self._worded(matrix, found.row, found.condition, source).with_columns(excess=found.excess)
        once = worded.unique(["row", "feature"], keep="first", maintain_order=True)
        return once.sort("row", -pl.col("excess"), maintain_order=True)

    def _worded(
        self, matrix: np.ndarray, rows: np.ndarray, conditions: np.ndarray, source: pl.DataFrame | None
    ) -> pl.DataFrame:
        """For each row's broken condition: its wording, the `value` as text, and the `number` if it is out of range."""
        features = self.ruler.features[conditions]
        numbers = matrix[rows, features]
        low, high = self.ruler.tables.spans[:, conditions]
        is_out_of_range = np.isfinite(numbers) & (self.ruler.scales[features, 1] > 0) & (low <= high)
        faults = np.where(np.isnan(numbers), Fault.MISSING, Fault.OTHER)
        faults = np.where(is_out_of_range, np.where(numbers < low, Fault.BELOW, Fault.ABOVE), faults)
        shortened = self._shortened(numbers)
        return self.wordings[len(Fault) * conditions + faults].with_columns(
            row=rows,
            value=self._values(shortened, rows, features, source),
            number=pl.Series(np.where(is_out_of_range, shortened, np.nan), nan_to_null=True),
        )

    def values_of(self, matrix: np.ndarray, feature: int, source: pl.DataFrame | None) -> pl.Series:
        """Each row's value of one feature, as reasons spell it."""
        rows = np.arange(len(matrix))
        return self._values(self._shortened(matrix[:, feature]), rows, np.full(len(rows), feature), source)

    def _phrases(
        self, matrix: np.ndarray, rows: np.ndarray, features: np.ndarray, source: pl.DataFrame | None
    ) -> pl.Series:
        """`port is 53` for each row's feature, or null where it has none."""
        is_cited = features != NO_COLUMN
        rows, features = rows[is_cited], features[is_cited]
        values = self._values(self._shortened(matrix[rows, features]), rows, features, source)
        return spread_out(self._names.gather(features) + " is " + values, is_cited)

    def _values(
        self, numbers: np.ndarray, rows: np.ndarray, features: np.ndarray, source: pl.DataFrame | None
    ) -> pl.Series:
        values = pl.select(spelled(pl.lit(pl.Series(numbers)))).to_series()
        for index, feature in enumerate(self.schema.features):
            if feature.kind == "category" and source is not None and (places := np.flatnonzero(features == index)).size:
                text = source[feature.name].gather(rows[places]).cast(pl.String)
                spellings = {value: spell(value) for value in text.drop_nulls().unique()}
                values = values.scatter(places, text.replace(spellings).fill_null("missing"))
        return values

    def _shortened(self, numbers: np.ndarray) -> np.ndarray:
        """Numbers without idle digits. One stays exact if rounding would take it to a bound, or past one."""
        places = np.flatnonzero(np.isfinite(numbers) & (numbers != np.rint(numbers)))
        exact = pl.Series(numbers[places])
        is_large = exact.abs() >= 10 ** (_DIGITS - _DECIMALS)
        short = exact.round(_DECIMALS).zip_with(is_large, exact.round_sig_figs(_DIGITS)).to_numpy()
        lower = np.minimum(short, numbers[places])
        upper = np.maximum(short, numbers[places])
        meets_no_bound = np.searchsorted(self._bounds, lower) == np.searchsorted(self._bounds, upper, side="right")
        shortened = numbers.copy()
        shortened[places[meets_no_bound]] = short[meets_no_bound]
        return shortened


def spread_out(values: pl.Series, present: np.ndarray) -> pl.Series:
    """`values` at the places that are `present`, in order, and null at the others."""
    places = pl.select(pl.when(pl.Series(present)).then(pl.Series(present.cumsum(dtype=np.int64) - 1))).to_series()
    return values.gather(places)


def spelled(number: pl.Expr) -> pl.Expr:
    return number.fill_nan(None).cast(pl.String).str.strip_suffix(".0").fill_null("missing")


def sentence(value: pl.Expr, along: pl.Expr) -> pl.Expr:
    """A reason, from the columns of a wording. `along` is the rest of the cause, such as `port is 53`, or null."""
    middle = pl.concat_str(pl.lit(" while "), along, pl.lit("; for "), "name", pl.lit(", ")).fill_null("; ")
    return pl.concat_str("name", pl.lit(" is "), value, middle, "group", pl.lit(" allows "), "allowed")


def reason() -> pl.Expr:
    """The reason of each of the `accounts`."""
    others = pl.concat_str("second", "third", separator=" and ", ignore_nulls=True)
    more = pl.when("has_more").then(pl.lit(", among others")).otherwise(pl.lit(""))
    by_boxes = sentence(pl.col("value"), pl.when(pl.col("second").is_not_null()).then(others + more))
    return pl.coalesce("own_reason", by_boxes)
