"""Which columns a fit uses, and as what."""

import logging
from collections.abc import Collection
from dataclasses import dataclass

import polars as pl

from ringfence import export
from ringfence._support.arguments import argument
from ringfence.data.columns import choose_columns
from ringfence.data.names import find_column, listing, role
from ringfence.data.roles import role_of
from ringfence.data.schema import Schema
from ringfence.data.spelling import unify_spellings
from ringfence.errors import InputError
from ringfence.labels import Label
from ringfence.network.domain_names import replaced_columns
from ringfence.network.meters import Meter
from ringfence.network.windows import ADDED_COLUMNS

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Named:
    """The columns that the user named, as the table spells them."""

    ignore: list[str]
    keep: list[str]
    categories: list[str]

    def as_in(self, columns: list[str]) -> Named:
        groups = self.ignore, self.keep, self.categories
        return Named(*([find_column(name, columns) for name in names] for names in groups))

    @property
    def wanted(self) -> list[str]:
        """Those that are features, whatever they look like."""
        return self.keep + self.categories


@dataclass(frozen=True)
class Features:
    """The columns to learn from, and each other column with the reason why it is `left_out`."""

    names: list[str]
    left_out: dict[str, str]
    categories: list[str]  # numbers that the user called names
    tags: list[str]  # digits that are names by their look, and are read as text
    ports: list[str]

    def without(self, reasons: dict[str, str]) -> Features:
        def rest(names: list[str]) -> list[str]:
            return [name for name in names if name not in reasons]

        return Features(rest(self.names), self.left_out | reasons, rest(self.categories), rest(self.tags), self.ports)

    def schema_of(self, rows: pl.DataFrame) -> Schema:
        """The types and categories of the features in these normal `rows`."""
        if not self.names:
            reasons = "; ".join(f"{name!r} is {reason}" for name, reason in list(self.left_out.items())[:10])
            raise InputError(
                f"No column is left to learn from: {reasons}. Name one with {argument('keep')} to have it all the same."
            )
        table = rows.select(self.names).with_columns(_digits(rows[name]) for name in self.tags)
        table = unify_spellings(table)
        if all(column.n_unique() == 1 for column in table):
            raise InputError(
                f"Every row is the same in {listing(self.names)}, so there is nothing to learn. Give rows that vary."
            )
        return Schema.infer(table, self.categories + self.tags, self.ports)


def choose_features(
    table: pl.DataFrame, named: Named, label: Label | None, meter: Meter | None, target: str | None
) -> Features:
    """The features of a `table` that is in its file's order and has the rows of every label."""
    # To a firewall or a person, a port is a port however it is spread.
    ports = [meter.columns["port"]] if meter and "port" in meter.columns else []
    counts = [name for name in ADDED_COLUMNS if name in table.columns]
    spared = [name for name in ports + counts if name not in named.ignore and table[name].count()]
    choice = choose_columns(
        table, ignore=named.ignore, keep=named.wanted + spared, label=label.column if label else None
    )
    names, left_out = choice.features, choice.left_out
    if meter:
        unwanted = _of_the_meter(meter, names) | replaced_columns(names + counts)
        left_out |= {name: reason for name, reason in unwanted.items() if name not in named.wanted}
    if target in export.FILTERS:
        visible = [name for name in export.visible_columns(target, table.columns) if name not in named.ignore]
        left_out |= {name: f"not seen by {target}" for name in names if name not in left_out}
        left_out = {name: reason for name, reason in left_out.items() if name not in visible}
    names = [name for name in table.columns if name not in left_out]
    tags = [name for name in names if name not in named.wanted + spared and role_of(table[name]) == "tag"]
    return Features(names, left_out, [name for name in named.categories if name in names], tags, ports)


def warn_of_labels(table: pl.DataFrame, decided: Collection[str]) -> None:
    """Learning from attacks as if they were normal is the easiest mistake to make."""
    for column in table:
        if role(column.name) == "label" and column.name not in decided and column.n_unique() > 1:
            values = column.drop_nulls().cast(pl.String).rename("label").value_counts(sort=True)["label"].to_list()
            logger.warning(
                f"Column {column.name!r} looks like a label ({listing(values, 3)}), yet every row is taken as normal. "
                f"To learn from the normal rows alone, give {argument('label')} {column.name!r} and say with "
                f"{argument('normal')} which value they have."
            )
            return


def keeping_all_numbers(array: pl.DataFrame, named: Named, label: Label | None) -> Named:
    """Keep all of an array's numbers, as its rules must take rows of its width. Say which look like a clock."""
    decided = [*named.ignore, *([find_column(label.column, array.columns)] if label else [])]
    numbers = [column for column in array if column.dtype.is_numeric() and column.name not in decided]
    if clocks := [column.name for column in numbers if role_of(column) in ("time", "counter")]:
        logger.warning(
            f"The array has times or a counter in {listing(clocks)}, so later rows may all be flagged. "
            "Leave that out of the array, or give a frame."
        )
    return Named(named.ignore, [*named.keep, *(column.name for column in numbers)], named.categories)


def _of_the_meter(meter: Meter, names: list[str]) -> dict[str, str]:
    """The columns of flows that say who, when and who was listening, and that their look did not give away."""
    reasons = {
        "source": "an address",
        "destination": "an address",
        "source_port": "a source port",
        "time": "a timestamp",
    }
    found = {name: f"bookkeeping of {meter.title}" for name in names if meter.is_bookkeeping(name)}
    found |= {name: reasons[quantity] for quantity, name in meter.columns.items() if quantity in reasons}
    found |= {name: "the sensor's name" for name in names if role(name) == "sensor"}
    return {name: reason for name, reason in found.items() if name in names}


def _digits(column: pl.Series) -> pl.Series:
    """A code as text. A gap in a pandas column turns its whole numbers into floats."""
    if column.dtype.is_float():
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return column.cast(pl.String)
