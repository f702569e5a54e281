"""Numbers as people and spreadsheets write them."""

import re

import polars as pl

from ringfence._support.arguments import argument
from ringfence.errors import InputError

MISSING = (
    *("", "-", "--", "?", ".", "na", "n/a", "n.a.", "<na>", "nan", "null", "none", "nil", "\\n"),
    *("#n/a", "#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!"),
)
_TRUTHS = {"true": "1", "false": "0"}
_GROUPING = {".": "[, '\u2019]", ",": "[. '\u2019]"}  # by decimal mark
# This finds two letters at the start that are no currency's code, or the marks of a date, a time or an address.
_TEXT = re.compile(r"^(?![a-z]{3}\s?[-\d])[^\W\d]{2}|\d[-/:]\d|\.\d{1,2}\.\d")
_NOT_TEXT = {*MISSING, *_TRUTHS, "inf", "infinity"}
_WITH_UNIT = r"^\s*-?\d[\d.,]* ?([^\s\d.,]{1,8})\s*$"


class CellError(InputError):
    """A cell that is no number. `row` counts from 0."""

    def __init__(self, column: str, row: int, value: str) -> None:
        super().__init__(column, row, value)

    def after(self, rows: int) -> CellError:
        """The same error, counting the `rows` of earlier batches."""
        column, row, value = self.args
        return CellError(column, rows + row, value)

    def __str__(self) -> str:
        column, row, value = self.args
        fault = f"Column {column!r} holds numbers, but data row {row + 1} has {value[:60]!r}. "
        if re.match(_WITH_UNIT, value):
            return fault + "A unit is read only if it is a common one, and the same in every cell. Save plain numbers."
        return fault + (
            "Write a plain number there, or nothing; or, when fitting, name the column with "
            f"{argument('ignore')} or {argument('categories')}."
        )


def parse_numbers(text: pl.Series, mark: str = ".") -> tuple[pl.Series, pl.Series]:
    """Each cell's number or null, given the decimal mark; and which cells are words, neither number nor missing.

    >>> numbers, words = parse_numbers(pl.Series(["1.234,5", "(7)", "0x1b", "n/a", "many"]), ",")
    >>> numbers.to_list(), words.to_list()
    ([1234.5, -7.0, 27.0, None, None], [False, False, False, False, True])
    """
    if (numbers := plain_numbers(text)) is not None and (mark == "." or numbers.dtype.is_integer()):
        return numbers, pl.repeat(False, len(text), eager=True)
    cell = _tidied(pl.first())
    in_threes = rf"[1-9][0-9]{{0,2}}({_GROUPING[mark]}[0-9]{{3}})+"
    as_in_india = r"[1-9][0-9]?(,[0-9]{2})+,[0-9]{3}"
    digits = f"({in_threes}|{as_in_india}|[0-9]*)"
    number = rf"^[+-]?({digits}([{mark}][0-9]*)?(e[+-]?[0-9]+)?|inf|infinity)$"
    plain = pl.first().str.replace_all(_GROUPING[mark], "").str.replace(",", ".", literal=True)
    cells = text.to_frame("cell").select(cell)
    plain_text = cells.select(pl.when(pl.first().str.contains(number)).then(plain)).to_series()
    if (is_hex := cells.to_series().str.contains("^0x[0-9a-f]{1,15}$")).any():
        decimal = cells.to_series().str.strip_prefix("0x").str.to_integer(base=16, strict=False).cast(pl.String)
        plain_text = decimal.zip_with(is_hex.fill_null(False), plain_text)
    numbers = plain_numbers(plain_text)
    numbers = plain_text.cast(pl.Float64, strict=False) if numbers is None else numbers
    return numbers.alias(text.name), numbers.is_null() & ~cells.to_series().is_in(MISSING).fill_null(True)


def plain_numbers(text: pl.Series) -> pl.Series | None:
    """The column as integers or floats, if every cell is written as a program would write it."""
    for dtype in (pl.Int64, pl.Float64):
        parts = (text.head(50), text) if len(text) > 1000 else (text,)  # most wrong guesses fail at once
        if all((numbers := part.cast(dtype, strict=False)).null_count() == part.null_count() for part in parts):
            return numbers
    return None


def as_numbers(text: pl.Series, mark: str = ".") -> pl.Series:
    """A column of text that must hold numbers."""
    numbers, words = parse_numbers(text, mark)
    if words.any():
        raise first_word(text, words)
    return numbers


def numbers_or_none(text: pl.Series, mark: str = ".", *, may_mix: bool = False) -> pl.Series | None:
    """A column's numbers, or None if it holds text. A stray word among numbers is an error, unless they `may_mix`."""
    has_units = _has_units(text.head(1000).drop_nulls())
    if not (has_units or text.str.contains(r"(?i)^\W*(\d[\d\W]*(e\W?\d+)?|inf|infinity)\s*$").any()):
        return None
    numbers, words = parse_numbers(text, mark)
    count = numbers.count()
    word_count = int(words.sum())
    if not word_count:
        return numbers if count else None
    is_stray = count > word_count and word_count <= max(1, count // 20)
    stands_for_missing = count > word_count and text.filter(words).n_unique() <= 5 and numbers.n_unique() > 20
    if (is_stray or stands_for_missing or has_units) and not (may_mix or are_codes(text)):
        raise first_word(text, words)
    return None


def is_plainly_text(text: pl.Series) -> bool:
    """Whether a few cells show that a column holds words, dates or addresses, which saves parsing all of them.

    >>> [is_plainly_text(pl.Series([cell])) for cell in ("tcp", "10.0.0.1", "31/01/2024", "n/a", "TRUE", "EUR 5")]
    [True, True, True, False, False, False]
    """
    sample = text.gather_every(len(text) // 200 + 1).drop_nulls().to_list()
    cells = (cell.strip().lower() for cell in sample)
    texts = sum(bool(_TEXT.search(cell)) and cell not in _NOT_TEXT for cell in cells)
    return texts > 0.9 * len(sample)


def are_codes(column: pl.Series, shortest: int = 5, may_be_round: bool = False) -> bool:
    """Whether cells look like codes: bytes in hex, or runs of digits that are nearly all equally long.

    >>> are_codes(pl.Series(["13", "1b", "02"])), are_codes(pl.Series([60061, 38118])), are_codes(pl.Series([5, 1200]))
    (True, True, False)
    """
    cells = column.drop_nulls()
    cells = cells.gather_every(len(cells) // 1000 + 1).cast(pl.String)
    if column.dtype == pl.String and _are_hex_bytes(column.drop_nulls()):
        return True
    digits = cells.str.extract(r"^\s*(\d+)(\.0)?\s*$").drop_nulls()
    if digits.is_empty() or (not may_be_round and digits.str.ends_with("0").all()):
        return False
    lengths = digits.str.len_bytes()
    usual = lengths.mode().sort()[-1]
    return usual >= shortest and (lengths == usual).sum() >= 0.9 * len(cells)


def _are_hex_bytes(text: pl.Series) -> bool:
    has_letters = text.str.contains(r"(?i)^(\d[a-f]|[a-f]\d)$").any()
    return has_letters and text.str.contains(r"(?i)^[0-9a-f]{2}$").all()


def first_word(text: pl.Series, words: pl.Series) -> CellError:
    row = words.arg_true()[0]
    return CellError(text.name, row, text[row])


def _has_units(sample: pl.Series) -> bool:
    """Whether cells are quantities such as `12 ms`. A few of them, such as `4G` and `5G`, make good categories."""
    units = sample.str.extract(_WITH_UNIT).drop_nulls()
    return len(units) * 2 > len(sample) and sample.n_unique() > 5 * units.n_unique()


def _tidied(cell: pl.Expr) -> pl.Expr:
    """Lower case, without a currency or percent sign, and with any minus in front."""
    cell = cell.str.normalize("NFKC").str.strip_chars().str.to_lowercase().replace(_TRUTHS)
    cell = cell.str.replace("[\u2212\u2013]", "-").str.replace("\u221e", "inf", literal=True)
    cell = cell.str.replace(r"^([(+-]?)\p{Sc} ?([-\d.,])", "${1}${2}").str.replace(r"(\d) ?[\p{Sc}%](\)?)$", "${1}${2}")
    return cell.str.replace(r"^\((\d.*)\)$|^(\d.*)-$", "-${1}${2}")
