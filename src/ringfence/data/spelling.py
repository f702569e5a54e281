"""Two typings of one category, such as `TCP` and ` tcp`."""

import unicodedata
from collections.abc import Iterable, Sequence

import polars as pl

from ringfence.data.limits import MAX_CATEGORIES


def respelled(text: pl.Series, categories: Sequence[str]) -> pl.Series:
    """`text`, with each value that is only another typing of one of `categories` replaced by it.

    >>> respelled(pl.Series(["TCP ", "udp", "icmp"]), ["tcp", "udp"]).to_list()
    ['tcp', 'udp', 'icmp']
    """
    unknown = text.filter(~text.is_in(categories)).unique()
    if unknown.is_empty():
        return text
    forms = {_form(category): category for category in categories}
    keys = {_key(category): category for category in categories}
    if len(keys) < len(categories):  # then letter case tells categories apart
        keys = {}
    changes = _as_learned_numbers(unknown, categories)
    for value in unknown:
        if category := forms.get(_form(value)) or (_has_ordinary_case(value) and keys.get(_key(value))):
            changes[value] = category
        elif not unicodedata.is_normalized("NFC", value):  # A new value should not count as two either.
            changes[value] = unicodedata.normalize("NFC", value)
    return text.replace(changes) if changes else text


def _as_learned_numbers(values: pl.Series, categories: Sequence[str]) -> dict[str, str]:
    """The category of each value such as `1.10`, if the categories were learned from a column of numbers."""

    def as_number(text: pl.Series) -> pl.Series:
        return text.cast(pl.Float64, strict=False).cast(pl.String)

    learned = pl.Series(categories, dtype=pl.String)
    if not as_number(learned).equals(learned):
        return {}
    known = set(categories)
    return {value: number for value, number in zip(values, as_number(values), strict=True) if number in known}


def unify_spellings(table: pl.DataFrame) -> pl.DataFrame:
    """`table` with each category in its commonest typing, for training on."""
    return pl.DataFrame({text.name: _unified(text) if text.dtype == pl.String else text for text in table})


def _unified(text: pl.Series) -> pl.Series:
    counts = text.drop_nulls().alias("value").value_counts().sort("count", "value", descending=True)
    if len(counts) > MAX_CATEGORIES:
        return text
    typings: dict[str, list[str]] = {}
    for value in counts["value"]:
        typings.setdefault(_key(value), []).append(value)
    if any(len(values) > 1 and _case_matters(values) for values in typings.values()):
        return text
    return respelled(text, [values[0] for values in typings.values()])


def _case_matters(values: Iterable[str]) -> bool:
    """Whether these look like strings of flags, such as Zeek's `S` and `s`, or `ShAD` and `ShAd`."""
    bare = set(map(_form, values))
    return len(bare) > 1 and any(len(value) == 1 or not _has_ordinary_case(value) for value in bare)


def _has_ordinary_case(value: str) -> bool:
    return value in (value.lower(), value.upper(), value.title(), value.capitalize())


def _form(value: str) -> str:
    """Without what editors and spreadsheets change: spaces, Unicode forms, curly marks, and 007 or 7.0 for 7."""
    form = " ".join(unicodedata.normalize("NFKC", value).split()).replace("\u2019", "'").replace("\u2013", "-")
    whole, _, decimals = form.partition(".")
    if whole.isdecimal() and not decimals.strip("0"):
        return whole.lstrip("0") or "0"
    return form


def _key(value: str) -> str:
    return _form(value).casefold().removesuffix(".")
