"""A flagged row's severity and reason in SQL, by the steps of `distance.py`, `severity.py` and `causes.py` in `rules/`.

    tests      a row of constants for each condition
    broken     each flagged row with each test that it fails
    graded     how badly it fails, and how near that leaves the test's rule
    columns    for each column that fails any test: its best rank, and the mask of the rules that it breaks
    blamed     those columns in order, or just the first that breaks every rule alone
    causes     of all sets of up to three of them, the first of the smallest that breaks every rule
    accounts   the same, with the words for what the nearest rule allows

To choose a row by one value and keep another, both are packed into a whole number: MIN(order * size + kept) % size.
"""

import sys
from collections.abc import Mapping
from enum import IntEnum
from math import inf, log, log1p

from ringfence.export.dialects import Dialect, chain
from ringfence.export.sql_cells import as_text
from ringfence.rules import RuleSet
from ringfence.rules.distance import CATEGORY_GRADE, GAP_EXCESS, GAP_LEVEL, LARGEST, LEVEL_COSTS, STEPS, WORST_GRADE
from ringfence.rules.severity import SeverityScale
from ringfence.rules.text import Fault, spell_name

BITS_IN_A_WORD = 30  # Every database reads a mask of this many bits as an integer.
_LARGEST_EXCESS = 1e30

Constants = dict[str, int | float | str]


class _Cause(IntEnum):
    """The kinds of set of columns, best first. Two columns that are too few are never chosen."""

    ONE = 0
    TWO = 1
    THREE = 2
    THREE_AMONG_OTHERS = 3
    TOO_FEW = 4


class Accounts:
    """The steps from `ringfence_flagged` to `ringfence_accounts`. A test's `grp` is its rule, or 0 for the envelope."""

    def __init__(self, rules: RuleSet, dialect: Dialect) -> None:
        self.rules = rules
        self.dialect = dialect
        self.explainer = rules.explainer
        self.ruler = rules.explainer.ruler
        self.scale = SeverityScale(rules.schema, self.ruler, rules.rarities)
        self.width = len(rules.schema.features)
        self.wordings = len(self.explainer.wordings)
        # The words of a mask, each with the value that has the bit of every rule.
        self.masks = {
            f"mask{word}": 2 ** min(BITS_IN_A_WORD, len(rules) - first) - 1
            for word, first in enumerate(range(0, len(rules), BITS_IN_A_WORD))
        }

    def steps(self) -> dict[str, str]:
        return {
            "tests": self.dialect.constants(self._tests()),
            "wordings": self.dialect.constants(self._wordings()),
            "broken": self._broken(),
            **self._graded(),
            "columns": self._columns(),
            "ranked": self._ranked(),
            "blamed": "SELECT * FROM ringfence_ranked WHERE COALESCE(alone, best) BETWEEN best AND best",
            "causes": self._causes(),
            "accounts": (
                "SELECT cause.*, words.verdict FROM ringfence_causes AS cause\n"
                f"  JOIN ringfence_wordings AS words ON words.wording = cause.cited {self.dialect.fence}"
            ),
        }

    def unusualness(self, values: Mapping[str, str]) -> str:
        """By how many factors of ten the numbers among `values` lie from their usual values, on average."""
        real = self.dialect.real
        ln = self.dialect.translated("LN(x)").removesuffix("(x)")
        terms = []
        for name, (usual, spread) in zip(self.rules.schema.names, self.ruler.scales.tolist(), strict=True):
            if name in values and spread > 0:
                unit = max(spread, 1 / LARGEST)
                term = f"{ln}({real(unit)} + ABS({self._held(values[name])} - ({real(usual)}))) - ({real(log(unit))})"
                terms.append(f"CASE WHEN {self._is_finite(values[name])} THEN {term} ELSE 0 END")
        if not terms or all(self.scale.is_number[self.ruler.features]):
            return real(0.0)
        return "(" + chain(terms, "\n      + ") + f") / {real(log(10) * int(self.scale.is_number.sum()))}"

    def sentence(self, cells: Mapping[str, str]) -> str:
        """The reason, from an `account` and its row's own `cells`."""
        text, joined = self.dialect.text, self.dialect.joined
        names, phrases = {}, {}
        for name, cell in cells.items():
            said = f"COALESCE({as_text(cell, self.dialect)}, 'missing')"
            column = self.rules.schema.names.index(name)
            names[column] = text(spell_name(name))
            phrases[column] = joined([text(f"{spell_name(name)} is "), said])

        def since(cause: _Cause, *parts: str, otherwise: str = "") -> str:
            return f"\n  CASE WHEN account.kind >= {cause} THEN {joined(parts)} ELSE {text(otherwise)} END"

        return joined(
            [
                _choice("account.first_col", phrases),
                since(_Cause.TWO, text(" while "), _choice("account.second_col", phrases)),
                since(_Cause.THREE, text(" and "), _choice("account.third_col", phrases)),
                since(_Cause.THREE_AMONG_OTHERS, text(", among others")),
                since(_Cause.TWO, text("; for "), _choice("account.first_col", names), text(", "), otherwise="; "),
                "account.verdict",
            ]
        )

    def _tests(self) -> list[Constants]:
        """A test fails if its `flag` is not set in its `word` of the row's bits."""
        ruler = self.ruler
        rows = []
        for index, condition in enumerate(self.explainer.conditions):
            column = int(ruler.features[index])
            usual, spread = ruler.scales[column].tolist()
            low, high = condition.span or (0, 0)
            word, bit = divmod(index, BITS_IN_A_WORD)
            row: Constants = {
                **self._of_group(int(ruler.groups[index])),
                "test": index,
                "word": word,
                "flag": 1 << bit,
                "col": column,
                "precedence": int(self.explainer.precedence[column]),
                "mismatch": int(ruler.category_costs[index]),
                "has_range": int(spread > 0 and condition.span is not None),
                "lowest": _within(low, sys.float_info.max),
                "low": _within(low, LARGEST),
                "high": _within(high, LARGEST),
                "usual": usual,
                "spread": spread,
                "rarity": float(self.scale.at_the_bound[column]),
                "slope": float(self.scale.slopes[column]),
            }
            rows.append(row)
        # A row outside the envelope may break nothing in its nearest rule. So each rule gets a test with no flag,
        # which always fails and costs nothing.
        unflagged = [rows[0] | self._of_group(group) | {"flag": 0} for group in range(1, len(self.rules) + 1)]
        return rows + unflagged

    def _of_group(self, group: int) -> Constants:
        masks = dict.fromkeys(self.masks, 0)
        if group:
            word, bit = divmod(group - 1, BITS_IN_A_WORD)
            masks[f"mask{word}"] = 1 << bit
        return {"grp": group, "base": int(self.ruler.base_costs[group]), **masks}

    def _wordings(self) -> list[Constants]:
        """What each test allows, for each way in which it can fail."""
        rows: list[Constants] = []
        for wording, (group, allowed) in enumerate(self.explainer.wordings.select("group", "allowed").rows()):
            test, fault = divmod(wording, len(Fault))
            condition = self.explainer.conditions[test]
            low, high = condition.span or (-inf, inf)
            cannot = {Fault.BELOW: low == -inf, Fault.ABOVE: high == inf, Fault.MISSING: condition.missing}
            if not cannot.get(Fault(fault)):
                rows.append({"wording": wording, "verdict": f"{group} allows {allowed}"})
        return rows

    def _broken(self) -> str:
        words = {test // BITS_IN_A_WORD: f"held{test // BITS_IN_A_WORD}" for test in range(len(self.ruler.features))}
        numbers = {column: f"x{column}" for column in self.ruler.features.tolist()}
        return self._fenced(
            f"SELECT id, unusualness, tests.*, {_choice('col', numbers)} AS x"
            " FROM ringfence_flagged AS flagged CROSS JOIN ringfence_tests AS tests"
            f" WHERE ({_choice('word', words)} & flag) < 1"
        )

    def _graded(self) -> dict[str, str]:
        """Each step adds columns to the one before."""
        side = f"CASE WHEN x < lowest THEN {Fault.BELOW} ELSE {Fault.ABOVE} END"
        fault = (
            f"CASE WHEN x IS NULL THEN {Fault.MISSING} WHEN has_range = 1 AND {self._is_finite('x')} THEN {side}"
            f" ELSE {Fault.OTHER} END"
        )
        levels = [f"WHEN gap >= {step!r}e0 * unit THEN {level}" for level, step in enumerate(STEPS, 1)]
        overshoot = (
            f"CASE WHEN gap IS NULL THEN {log1p(GAP_EXCESS)}e0 WHEN gap >= {_LARGEST_EXCESS} * unit"
            f" THEN {log1p(_LARGEST_EXCESS)}e0 ELSE LN(unit + gap) - LN(unit) END"
        )
        cost = f"CASE WHEN spread = 0 THEN mismatch ELSE {_choice('stage', dict(enumerate(LEVEL_COSTS)))} END"
        total = f"base + SUM(CASE WHEN grp = 0 OR flag = 0 THEN 0 ELSE {cost} END) OVER (PARTITION BY id, grp)"
        grade = f"CASE WHEN spread = 0 THEN {CATEGORY_GRADE} ELSE 1 + 2 * stage END"
        badness = f"(({WORST_GRADE} - {grade}) * {self.width} + precedence) * {self.wordings}"
        return {
            "sided": f"SELECT *, {fault} AS fault FROM ringfence_broken {self.dialect.fence}",
            "bounded": self._fenced(
                f"SELECT *, CASE WHEN fault <= {Fault.ABOVE} THEN {self._held('x')} END AS held,"
                f" CASE fault WHEN {Fault.BELOW} THEN low ELSE high END AS bound FROM ringfence_sided"
            ),
            "measured": self._fenced(
                "SELECT *, ABS(held - bound) AS gap, spread + CASE WHEN ABS(held - usual) < ABS(bound - usual)"
                " THEN ABS(held - usual) ELSE ABS(bound - usual) END AS unit FROM ringfence_bounded"
            ),
            "staged": self._fenced(
                f"SELECT *, CASE WHEN gap IS NULL THEN {GAP_LEVEL} {' '.join(reversed(levels))} ELSE 0 END AS stage"
                " FROM ringfence_measured"
            ),
            "costed": self._fenced(
                f"SELECT id, grp, col, flag, {', '.join(self.masks)},"
                f" rarity + CASE WHEN spread = 0 THEN unusualness ELSE slope * {overshoot} END AS rareness,"
                f" {badness} + test * {len(Fault)} + fault AS mildness,"
                f" CAST({total} AS BIGINT) * {len(self.rules) + 1} + grp AS nearness FROM ringfence_staged"
            ),
            "graded": self._fenced(
                "SELECT *, MIN(CASE WHEN grp > 0 THEN nearness END) OVER (PARTITION BY id) AS nearest"
                " FROM ringfence_costed"
            ),
        }

    def _columns(self) -> str:
        has_repeats = any(len({each.feature for each in group}) < len(group) for group in self.rules.groups)
        distinct = "DISTINCT " if has_repeats else ""
        masks = (f"CAST(SUM({distinct}{mask}) AS BIGINT) AS broken_{mask}" for mask in self.masks)
        mildnesses = (WORST_GRADE + 1) * self.width * self.wordings
        return self._fenced(
            f"SELECT id, col, MIN(grp) AS first_grp, MIN(nearness * {mildnesses} + mildness) AS best,"
            f" MIN(nearness - nearest) AS beyond_nearest, {', '.join(masks)},"
            " MAX(CASE WHEN grp = 0 OR nearness = nearest THEN rareness ELSE 0 END) AS rarest"
            " FROM ringfence_graded WHERE flag > 0 GROUP BY id, col"
        )

    def _ranked(self) -> str:
        breaks_all = " AND ".join(f"broken_{mask} = {every}" for mask, every in self.masks.items())
        return self.dialect.translated(
            "SELECT *, MAX(rarest) OVER (PARTITION BY id) AS rarest_of_all,"
            f" MIN(CASE WHEN first_grp = 0 OR {breaks_all} THEN best END) OVER (PARTITION BY id) AS alone,"
            " ROW_NUMBER() OVER (PARTITION BY id ORDER BY best) AS place FROM ringfence_columns"
        )

    def _causes(self) -> str:
        """A set of one column is (a, a, a), and a set of two is (a, b, b). Its first must break the nearest rule."""
        breaks_all = " AND ".join(
            f"(a.broken_{mask} | b.broken_{mask} | c.broken_{mask}) = {every}" for mask, every in self.masks.items()
        )
        kind = (
            f"CASE WHEN a.place = b.place THEN {_Cause.ONE}"
            f" WHEN b.place = c.place THEN CASE WHEN {breaks_all} THEN {_Cause.TWO} ELSE {_Cause.TOO_FEW} END"
            f" WHEN {breaks_all} THEN {_Cause.THREE} ELSE {_Cause.THREE_AMONG_OTHERS} END"
        )
        places = self.width + 1
        order = f"((CAST({kind} AS BIGINT) * {places} + a.place) * {places} + b.place) * {places} + c.place"
        sets = (
            f"SELECT a.id AS id, a.rarest_of_all AS rarest, a.best % {self.wordings} AS wording, a.col AS col_a,"
            f" b.col AS col_b, c.col AS col_c, {kind} AS size, {order} AS turn FROM ringfence_blamed AS a"
            " JOIN ringfence_blamed AS b ON b.id = a.id JOIN ringfence_blamed AS c ON c.id = a.id"
            " WHERE a.beyond_nearest <= 0 AND (a.place < b.place OR a.alone IS NOT NULL) AND b.place <= c.place"
        )

        def of_the_first(kept: str, size: int) -> str:
            return f"MIN(turn * {size} + {kept}) % {size}"

        return self._fenced(
            "SELECT id, CASE WHEN MAX(rarest) > 1e-3 THEN CEIL(MAX(rarest) * 1000) / 1e3 ELSE 1e-3 END AS severity,"
            f" MIN(size) AS kind, {of_the_first('wording', self.wordings)} AS cited,"
            f" {of_the_first('col_a', self.width)} AS first_col, {of_the_first('col_b', self.width)} AS second_col,"
            f" {of_the_first('col_c', self.width)} AS third_col FROM ({sets}) AS candidates GROUP BY id"
        )

    def _fenced(self, query: str) -> str:
        return f"{self.dialect.translated(query)} {self.dialect.fence}"

    def _is_finite(self, number: str) -> str:
        return f"{number} > {self.dialect.number(-inf)} AND {number} < {self.dialect.number(inf)}"

    def _held(self, number: str) -> str:
        """Within the size at which no difference overflows."""
        limits = f"WHEN {number} > {LARGEST} THEN {LARGEST} WHEN {number} < -{LARGEST} THEN -{LARGEST}"
        return f"CASE {limits} ELSE {number} END"


def _within(number: float, largest: float) -> float:
    return float(min(max(number, -largest), largest))


def _choice(key: str, choices: Mapping[int, object]) -> str:
    return f"CASE {key} {' '.join(f'WHEN {number} THEN {choice}' for number, choice in choices.items())} END"
