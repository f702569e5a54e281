"""Measures of the names in Zeek's dns, http and ssl logs.

New names come all the time, so a list of known ones flags too much or, left open, nothing. Data that is hidden in a
name makes it long and random, and takes many names under one domain.
"""

from collections.abc import Collection
from functools import cache
from typing import Any

import numpy as np
import polars as pl

from ringfence._support.parallel import LazyKernel
from ringfence.data.names import listing, match_names
from ringfence.errors import InputError

DOMAIN_NAMES = "source_domain_names_60s"  # different names that the source asked for under this row's domain
_HOSTS = ("query", "host", "server_name")  # of dns, http and ssl
_MEASURED = (*_HOSTS, "uri")
_MEASURES = {f"{column}_{measure}": column for column in _MEASURED for measure in ("length", "entropy")}
NAME_COLUMNS = (*_MEASURES, DOMAIN_NAMES)

# What else those logs hold of names, ids and secrets. Rules would print them.
_FREE_TEXT = (
    *("trans_id", "answers", "TTLs"),
    *("referrer", "origin", "username", "password", "proxied", "orig_fuids", "resp_fuids"),
    *("orig_filenames", "resp_filenames", "subject", "issuer", "client_subject", "client_issuer"),
    *("cert_chain_fps", "client_cert_chain_fps", "cert_chain_fuids", "client_cert_chain_fuids"),
)


def name_columns(rows: pl.DataFrame) -> tuple[str, ...]:
    """The measures for these rows; none unless they are from one of those logs."""
    if not match_names(["id.orig_h"], rows.columns):
        return ()
    present = [column for column in _MEASURED if column in rows.columns and not rows[column].dtype.is_numeric()]
    if "uri" not in present:  # Log shippers add a `host` of their own to every log.
        present = [column for column in present if column != "host"]
    measures = tuple(name for name, column in _MEASURES.items() if column in present)
    return (*measures, DOMAIN_NAMES) if set(present) & set(_HOSTS) else measures


def replaced_columns(columns: Collection[str]) -> dict[str, str]:
    """Of rows that have the measures, the columns that are no features, each with the reason."""
    measured = {column for name, column in _MEASURES.items() if name in columns}
    if not measured:
        return {}
    reasons = dict.fromkeys(_FREE_TEXT, "free text") | dict.fromkeys(measured, "measured by length and entropy")
    return {column: reasons[column] for column in columns if column in reasons}


def raw_columns(columns: list[str]) -> list[str]:
    """Those from which measures are made."""
    return list(match_names(_MEASURED, columns).values())


def measured(rows: pl.DataFrame, names: Collection[str], may_lack: bool) -> list[pl.Series]:
    """The lengths and entropies among `names`. A few JSON records `may_lack` a key that earlier ones had."""
    series = []
    for name in names:
        if name in _MEASURES:
            text = _text(rows, [_MEASURES[name]], may_lack)
            measure = text.str.len_chars().cast(pl.Int64) if name.endswith("length") else entropy(text)
            series.append(measure.alias(name))
    return series


def hosts_and_domains(rows: pl.DataFrame, features: Collection[str], may_lack: bool) -> tuple[pl.Series, pl.Series]:
    """Each row's host name, and the domain under which that is registered: `bbc.co.uk` for `www.bbc.co.uk`."""
    used = [column for column in _HOSTS if f"{column}_length" in features] or [*_HOSTS]
    hosts = _text(rows, used, may_lack).str.to_lowercase().str.replace(r"(:\d+|\.)$", "")
    distinct = hosts.drop_nulls().unique()
    suffixes = _public_suffixes()
    # An address has no domain, and neither has a bare name.
    domains = [host if host[-1:].isdigit() else suffixes.privatesuffix(host) or host for host in distinct]
    return hosts, hosts.replace(distinct, pl.Series(domains, dtype=pl.String))


def entropy(text: pl.Series) -> pl.Series:
    """Bits for each byte, by how often each occurs in the same text. Resolvers scramble letter case, so it is ignored.

    >>> entropy(pl.Series(["aaaa", "abAB", "abcd", None])).to_list()
    [0.0, 1.0, 2.0, None]
    """
    lower = text.str.to_lowercase()
    content = np.frombuffer(bytearray(lower.str.join().item().encode()), np.uint8)
    lengths = lower.str.len_bytes().fill_null(0).cast(pl.Int64).to_numpy(writable=True)
    bits = np.zeros(len(text))
    _ENTROPY.compiled(content, lengths, bits)
    return pl.Series(bits.round(3)).set(text.is_null(), None)


def _text(rows: pl.DataFrame, columns: list[str], may_lack: bool) -> pl.Series:
    if found := list(match_names(columns, rows.columns).values()):
        return rows[found[0]].cast(pl.String)
    if may_lack:
        return pl.repeat(None, rows.height, dtype=pl.String, eager=True)
    raise InputError(f"The model measures the names in {listing(columns)}, which these rows lack. Keep that column.")


@cache
def _public_suffixes() -> Any:
    """The list that comes with the library. Nothing is fetched."""
    from publicsuffixlist import PublicSuffixList

    return PublicSuffixList()


def _entropy(content: np.ndarray, lengths: np.ndarray, bits: np.ndarray) -> None:
    counts = np.zeros(256, np.int64)
    start = 0
    for row in range(len(lengths)):
        end = start + lengths[row]
        for place in range(start, end):
            counts[content[place]] += 1
        for place in range(start, end):
            if counts[content[place]]:
                share = counts[content[place]] / lengths[row]
                bits[row] -= share * np.log2(share)
                counts[content[place]] = 0
        start = end


_ENTROPY = LazyKernel(_entropy)
