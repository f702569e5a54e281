"""What a column's name says: when two names are the same, and which names are ports, times, labels and ids."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from functools import lru_cache

from ringfence._support.wording import first_few
from ringfence.errors import InputError

_SOURCE = r"(src|source|orig|origin|client|sender)"
_DESTINATION = r"(dst|dest|destination|resp|server|target)"
_END = rf"({_SOURCE}|{_DESTINATION}|remote|local|service)"
_LAYER = r"(id |l4 |tcp |udp |nat |post nat )*"
_PARTY = (
    r"(card|account|acct|vendor|supplier|merch|merchant|customer|client|member|employee|store|branch|terminal"
    r"|document|doc|invoice|order|voucher|cheque|cost cent(er|re)|sku|phone)"
)

# Each pattern must match all of a name's words, so that `Idle Time` is no time and `dst_host_count` no host.
_ROLES = {
    "source port": rf"{_LAYER}({_SOURCE} ?(transport )?(port|p|pt)|s ?port|spt|port {_SOURCE})( number)?",
    "port": rf"{_LAYER}({_END} ?(transport )?(port|p|pt)|(d|ds)? ?port|dpt|port {_END})( number)?",
    "protocol": r"(l[347] |ip )?(proto|protocol)( number| id| identifier| type)?",
    "code": r"icmp (type|code)|mcc|(http )?status code",
    "time": r"(?!.*\b(since|until|to)\b)((.+ )?(timestamp|time stamp|datetime|date time|date)( utc| ms| local)?"
    r"|ts|[sl]time|epoch|.+ed at|(unix|epoch|event|start|end|utc|frame|log) ?time( epoch)?|time (start|end)"
    r"|(.+ )?(first|last) (seen|switched)( ms)?|flow (start|end)( .*seconds)?)",
    "clock": r"time( s| ms| sec| seconds)?|t|step|tick|elapsed( time)?",  # or a duration: the values decide
    "calendar": r"((fiscal|posting|accounting|calendar|report) ?)?(period|month|year|quarter|week)( no| number)?|fy",
    "label": r"(.+ )?labels?|detailedlabel|(is ?)?(attack|anomaly|anomalous|fraud|malicious|outlier|intrusion)"
    r"|(attack|anomaly|fraud|threat) (cat|category|type|name|class|flag)|is flagged fraud|class|classification"
    r"|target|ground truth|changepoint",
    "kind of label": r"(sub ?)?(category|cat|type|kind|family|scenario|threat|verdict)",
    "id": r"(.+ )?(id|uid|uuid|guid)|index|idx|(row|record|line|serial|account|card|invoice) (no|num|number)"
    r"|row|no|unnamed \d+|index level \d+|(flow|row|user|session|customer)id",
    "address": rf"(.+ )?(ip|ipv[46]|mac|addr|address)|({_END}|[sd])(ip|addr|mac)|id (orig|resp) h|(ip|eth) (src|dst)",
    "account": rf"(.+ )?{_PARTY} ?(no|nr|num|number)|(.+ )?(asn|as number)|{_END} ?asn?",
    "tag": r"(?!.*\bof\b)(.*(zip|post ?code|postal code)( code)?|plz|.+ code|flags|flg|(.+ )?tcp ?flags( .+)?)",
    "party": rf"(.+ )?{_PARTY}",  # or a balance, or a rank: the values decide
    "sensor": r"(node|system|agent|probe|sensor|observer|exporter)( name| hostname)?|in iface|peer descr",
    "replies": r"bwd (count|packets)|dpkts|(dst|resp|reply) ?(pkts|packets)",
}
_SIDES = {
    "source": rf"(.+ )?{_SOURCE}( .+|ip|addr)?|s(ip|addr)",
    "destination": rf"(.+ )?{_DESTINATION}( .+|ip|addr)?|d(ip|addr)",
}
_MEASURE = (
    r"amount|amt|price|cost|total|sum|balance|salary|income|revenue|fee|limit|bytes?|size|len|length|count|packets"
    r"|pkts|duration|rate|mem|memory|used|free|win|window|mean|max|min|avg|std|weight|pressure|quantity|qty"
)


@lru_cache(maxsize=4096)
def role(name: str) -> str | None:
    """What a column of this name usually holds, if the name is a well-known one.

    >>> role(" Destination Port"), role("id.orig_p"), role("Idle Time")
    ('port', 'source port', None)
    """
    return _first_match(_ROLES, name)


def side(name: str) -> str | None:
    """Whether an address of this name is that of the "source" or of the "destination".

    >>> side("client_ip"), side("IPV4_DST_ADDR"), side("ip")
    ('source', 'destination', None)
    """
    return _first_match(_SIDES, name)


def is_measure(name: str) -> bool:
    """Whether a name says that its numbers are amounts, however much they look like times or codes."""
    return bool(re.search(rf"\b({_MEASURE})\b", _words(name)))


def _first_match(patterns: dict[str, str], name: str) -> str | None:
    words = _words(name)
    return next((meaning for meaning, pattern in patterns.items() if re.fullmatch(pattern, words)), None)


def _words(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).lower()


def folded(text: str) -> str:
    """Text without what differs between two typings of it: letter case, padding and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def match_names(wanted: Iterable[str], columns: Sequence[str]) -> dict[str, str]:
    """The column for each wanted name that has one: spelled alike, or else but for case, spaces and underscores."""
    wanted, present = list(wanted), set(columns)
    found = {name: name for name in wanted if name in present}
    if len(found) < len(wanted):
        spare: dict[str, list[str]] = {}
        for column in columns:
            if column not in found:
                spare.setdefault(_key(column), []).append(column)
        for name in wanted:
            if name not in found and (alike := spare.pop(_key(name), None)):
                if len(alike) > 1:
                    raise InputError(f"Both {alike[0]!r} and {alike[1]!r} could be the column {name!r}. Rename one.")
                found[name] = alike[0]
    return found


def find_column(name: str, columns: Sequence[str]) -> str:
    """The column that a user means by `name`.

    >>> find_column("flow_duration", ["Port", "Flow Duration"])
    'Flow Duration'
    """
    if found := match_names([name], columns):
        return found[name]
    close = get_close_matches(name, columns, n=1)
    hint = f"Did you mean {close[0]!r}?" if close else f"The columns are {listing(columns)}."
    raise InputError(f"There is no column {name!r}. {hint}")


def distinct_names(header: Iterable[str | None]) -> list[str]:
    """A header's cells as column names: trimmed, none empty, and a repeated one numbered.

    >>> distinct_names(["", " size", "size"])
    ['unnamed_1', 'size', 'size_2']
    """
    names = [(cell or "").replace("\0", "").strip() or f"unnamed_{place}" for place, cell in enumerate(header, 1)]
    names = [f"{name}_" if is_pattern(name) else name for name in names]
    taken = set(names)
    counts = dict.fromkeys(names, 0)
    for place, name in enumerate(names):
        counts[name] += 1
        if counts[name] > 1:
            while f"{name}_{counts[name]}" in taken:
                counts[name] += 1
            names[place] = f"{name}_{counts[name]}"
    return names


def is_pattern(name: str) -> bool:
    """Whether Polars would take a name for a choice of several columns."""
    return name == "*" or (name.startswith("^") and name.endswith("$"))


def numbered_names(count: int) -> list[str]:
    """The names of columns that have none."""
    return [f"column_{place + 1}" for place in range(count)]


def listing(names: Sequence[str], most: int = 20) -> str:
    """Names for a message."""
    return first_few([repr(name) for name in names], most)


def _key(name: str) -> str:
    return re.sub("^'|[ _]", "", folded(name))
