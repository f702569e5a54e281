"""Words such as `TBC` in a column that a model knows for numbers. When checking, they flag their row."""

import polars as pl

# The column in which a batch's rows say why they cannot be judged. No file has a column of this name.
STRAYS = "\0strays"

_SEVERITY = 3.0  # one row in 1,000, as the rules assume for a breach that the baseline does not measure
_LONGEST_SHOWN = 60  # characters


def stray_reasons(words: pl.DataFrame) -> pl.Series:
    """For each row, a reason that quotes its first word; or null if it has none.

    >>> stray_reasons(pl.DataFrame({"amount": ["TBC", None]})).to_list()
    ['amount is TBC, which is not a number', None]
    """
    reasons = (
        pl.concat_str(pl.lit(f"{name} is "), pl.nth(at).str.head(_LONGEST_SHOWN), pl.lit(", which is not a number"))
        for at, name in enumerate(words.columns)
    )
    return words.select(pl.coalesce(reasons).alias(STRAYS)).to_series()


def has_stray(rows: pl.DataFrame) -> pl.Series:
    """Which of a batch's rows hold a stray word."""
    return rows[STRAYS].is_not_null() if STRAYS in rows else pl.repeat(False, rows.height, eager=True)


def with_strays_flagged(verdicts: pl.DataFrame, rows: pl.DataFrame) -> pl.DataFrame:
    """The `verdicts` of `rows`, with those that hold a stray word flagged for it."""
    if STRAYS not in rows:
        return verdicts
    is_stray = has_stray(rows)
    verdict = pl.col("matches") & ~is_stray if "matches" in verdicts else pl.col("anomaly") | is_stray
    return verdicts.with_columns(
        verdict,
        severity=pl.when(is_stray).then(pl.col("severity").clip(_SEVERITY)).otherwise("severity"),
        reason=rows[STRAYS].fill_null(verdicts["reason"]),
    )
