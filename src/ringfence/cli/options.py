"""The arguments that several commands share."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from ringfence.io.dialect import Dialect, reading_as

ModelPath = Annotated[
    Path, typer.Argument(metavar="MODEL", help="A file from `ringfence fit`, or rules from `ringfence rules --json`.")
]
DataPaths = Annotated[
    list[Path],
    typer.Argument(
        metavar="DATA",
        help="Tables (CSV, Parquet, JSON Lines, xlsx), Zeek logs, captures, folders, or - for standard input.",
    ),
]
MutePath = Annotated[
    Path | None, typer.Option("--mute", metavar="FILE", help="Exceptions: rows that raise no alert, and are counted.")
]
ClusterAddress = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Share the files among Dask workers: a scheduler's address, or local."),
]
LabelColumn = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="The column of true labels. Default: as when fitted.")
]
NormalValues = Annotated[list[str] | None, typer.Option(metavar="VALUE", help="The label of normal rows. Repeatable.")]
KindColumn = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="The column that names the attack, if the label does not.")
]

_DIALECT_OPTIONS = {
    "separator": Annotated[
        str | None,
        typer.Option(metavar="CHAR", help="What stands between cells, such as ';', tab or space. Default: as found."),
    ],
    "header": Annotated[
        int | None,
        typer.Option(metavar="ROW", help="The row that names the columns, or 0 for none. Default: as found."),
    ],
    "decimal": Annotated[
        str | None, typer.Option(metavar="MARK", help="The decimal mark, '.' or ','. Default: as found.")
    ],
}

# The library's arguments whose flag is more than their name with hyphens.
_FLAGS = {
    "categories": "--category",
    "client": "--cluster",
    "columns": "--column",
    "hosts": "--host",
    "random_state": "--seed",
    "rules_only()": "--rules-only",
    "set_aside=False": "--no-set-aside",
    "target": "--for",
    "windows=False": "--no-windows",
}


def reading_tables(command: Callable[..., None]) -> Callable[..., None]:
    """`command` with --separator, --header and --decimal, which hold for every table that it reads."""

    @wraps(command)
    def run(separator: str | None, header: int | None, decimal: str | None, **options: Any) -> None:
        with reading_as(Dialect.of(separator, header, decimal)):
            command(**options)

    # Typer makes a command's options from its signature.
    signature = inspect.signature(command)
    added = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        for name, annotation in _DIALECT_OPTIONS.items()
    ]
    run.__signature__ = signature.replace(parameters=[*signature.parameters.values(), *added])  # type: ignore[attr-defined]
    return run


def flag(argument: str) -> str:
    """The flag that stands for an argument of the library.

    >>> flag("max_rules"), flag("windows=False"), flag("target='snort'")
    ('--max-rules', '--no-windows', '--for snort')
    """
    if argument in _FLAGS:
        return _FLAGS[argument]
    name, _, value = argument.partition("=")
    if value:
        return flag(name) + " " + value.strip("'")
    return "--" + name.replace("_", "-")
