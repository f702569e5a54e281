"""Text that a spreadsheet would run as a formula."""

import polars as pl

_FORMULA = r"^\s*[=+\-@\x{ff1d}\x{ff0b}\x{ff0d}\x{ff20}]|^[\t\r]"
_HARMLESS = r"(?i)^\s*[+-]?(\p{Sc}?[\d.,' \x{a0}\x{202f}]*(e[+-]?\d+)?[%\p{Sc}]?|inf|infinity|nan)\s*$"


def has_formulas(text: pl.Series) -> bool:
    # Most cells start with a digit or a letter, which is far quicker to see than a pattern.
    cell = pl.first()
    is_plain = ((cell >= "0") & (cell < ":")) | ((cell >= "A") & (cell < "{"))
    if text.to_frame("cell").select(is_plain.all()).item():
        return False
    suspects = text.filter(text.str.contains(_FORMULA))
    return not suspects.str.contains(_HARMLESS).all()


def defused(text: pl.Series) -> pl.Series:
    """The cells, with an apostrophe before each that would be a formula.

    >>> defused(pl.Series(["=1+1", "-1", None])).to_list()
    ["'=1+1", '-1', None]
    """
    if not has_formulas(text):
        return text
    is_formula = text.str.contains(_FORMULA) & ~text.str.contains(_HARMLESS)
    return ("'" + text).zip_with(is_formula.fill_null(False), text)
