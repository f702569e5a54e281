"""Where a SIEM finds a model's rows, and how it spells their fields and values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from ringfence.network.meters import recognise


@dataclass(frozen=True)
class Source:
    """A Sigma log source. One that `is_native` is a meter's own log, and not a table that the user has loaded.

    `dotted` are its fields with a dot in their names, which loaders often spell otherwise. `truth_values` are those
    that hold true or false, where the rules have 1 or 0. In those that are `cased`, case tells values apart.
    `blanks` are the texts that stand for a missing value.
    """

    logsource: Mapping[str, str]
    is_native: bool = True
    dotted: tuple[str, ...] = ()
    truth_values: tuple[str, ...] = ()
    cased: tuple[str, ...] = ()
    blanks: tuple[str, ...] = ("",)

    def field(self, column: str) -> str:
        """The source's own name for a column."""
        return next((name for name in self.dotted if name.replace(".", "_") == column.lower()), column)


_NATIVE = {
    "zeek": Source(
        {"product": "zeek", "service": "conn"},
        dotted=("id.orig_h", "id.orig_p", "id.resp_h", "id.resp_p"),
        truth_values=("local_orig", "local_resp"),
        cased=("history",),
        blanks=("", "-"),
    ),
    "suricata": Source({"product": "suricata", "service": "flow"}, truth_values=("flow.alerted",)),
}


def source_of(columns: Sequence[str], table: str | None) -> Source:
    """The log of the meter that writes `columns`, unless the user names a `table` or Sigma knows no such log."""
    meter = recognise(columns)
    return source_of_meter(meter.name if meter else None, table)


def source_of_meter(name: str | None, table: str | None) -> Source:
    """As `source_of`, for the meter of this name."""
    native = _NATIVE.get(name or "")
    if native and table is None:
        return native
    own = {"product": "ringfence", "service": table or "flows"}
    return replace(native or Source(own), logsource=own, is_native=False, dotted=(), truth_values=())


def literal_text(value: str) -> str:
    """`value` with Sigma's wildcards escaped, so that it matches only itself."""
    return value.translate({ord(sign): f"\\{sign}" for sign in "\\*?"})
