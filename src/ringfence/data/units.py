"""Words that stand beside numbers, or for them: a unit, a ledger's CR and DR, and the name of a port."""

import re
import socket
from contextlib import suppress

import polars as pl

_CURRENCY = "USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|BRL|MXN|ZAR"
# A lone k, K or M is left out, as it may stand for thousands or millions.
_UNIT = re.compile(
    rf"{_CURRENCY}|°[CF]?|[℃℉]|[nuµμm]?s|secs?|mins?|h|hours?|days?|[kKMGT]i?[Bb](it|ps)?|B|bps|bytes|\S+/(s|sec|min|h)"
    r"|[mkMG]?(W|Wh|V|VA|A|Hz)|[hkM]?Pa|[mk]?g|[mck]?m|m?[lL]|m?bar|psi|rpm|ppm|dBm?|lbs?|pcs"
)
_NUMBER = r"[-+(\u2212]?\d(?:[\d.,' \u00a0\u202f]*\d)?(?:[eE][-+]?\d+)?[-)]?"
_QUANTITY = rf"^\s*(?<before>(?:{_CURRENCY})\s?)?(?<number>{_NUMBER})(?<after>\s?[^\s\d.,]{{1,8}})?\s*$"
_LOOKED_AT = 1000  # cells, before the whole column is searched
_MOST_SERVICES = 1000


def without_unit(text: pl.Series) -> tuple[pl.Series, str | None]:
    """A column's cells without their unit, and the unit, if all its numbers but 0 have the same well-known one.

    >>> numbers, unit = without_unit(pl.Series(["50.4 °C", "0", "n/a"]))
    >>> numbers.to_list(), unit, without_unit(pl.Series(["900 ms", "1.2 s"]))[1]
    (['50.4', '0', 'n/a'], '°C', None)
    """
    for cells in text.drop_nulls().head(_LOOKED_AT), text:
        parts = cells.str.extract_groups(_QUANTITY).struct.unnest()
        affixes = parts["before"].fill_null("") + parts["after"].fill_null("")
        affixes = affixes.filter(parts["number"] != "0").unique()
        units = affixes.str.strip_chars().unique()
        is_joined_letter = (affixes.str.len_chars() == 1).any()  # as in the codes 12A and 13A
        if len(units) != 1 or is_joined_letter or not _UNIT.fullmatch(units[0]):
            return text, None
    return parts["number"].fill_null(text).alias(text.name), units[0]


def with_signs(text: pl.Series) -> pl.Series:
    """Amounts with a minus in place of CR, and nothing in place of DR.

    DR beside unmarked amounts, with no CR, is left as it is: those amounts may be the credits.

    >>> with_signs(pl.Series(["242.52 CR", "7.00 Dr", "12"])).to_list()
    ['-242.52', '7.00', '12']
    """
    credit, debit = (rf"(?i)^\s*(\p{{Sc}}?\d[\d.,' ]*?) ?{side}\.?\s*$" for side in ("cr", "dr"))
    is_debit = text.str.contains(debit)
    if not (text.str.contains(credit).any() or is_debit.all()):
        return text
    return text.str.replace(credit, "-${1}").str.replace(debit, "${1}")


def with_port_numbers(text: pl.Series) -> pl.Series:
    """Ports with the number in place of a service's name, which Argus and tcpdump print unless told not to."""
    numbers = {}
    for name in text.filter(text.str.contains(r"^[a-z][a-z0-9-]+$")).unique().head(_MOST_SERVICES):
        with suppress(OSError):
            numbers[name] = str(socket.getservbyname(name))
    return text.replace(numbers) if numbers else text
