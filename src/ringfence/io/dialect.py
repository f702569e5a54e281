"""What a user says about how tables are written, to overrule what would be found from their content."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from ringfence._support.arguments import argument
from ringfence.errors import InputError

# A shell makes these hard to type.
_NAMED_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " "}


@dataclass(frozen=True)
class Dialect:
    """How CSV files and workbooks are written. What is None is found from the content.

    Attributes:
        separator: the character between cells. A space stands for any run of blanks.
        header: the row that names the columns, counting from 1; or 0 if none does.
        decimal: the decimal mark, "." or ",".
    """

    separator: str | None = None
    header: int | None = None
    decimal: str | None = None

    @classmethod
    def of(cls, separator: str | None = None, header: int | None = None, decimal: str | None = None) -> Dialect:
        """The dialect for a user's options.

        >>> Dialect.of("tab", decimal=",")
        Dialect(separator='\\t', header=None, decimal=',')
        """
        if separator is not None:
            separator = _NAMED_SEPARATORS.get(separator.lower(), separator)
            if len(separator) != 1 or not separator.isascii() or separator in '"\r\n':
                raise InputError(
                    f"{argument('separator')} must be tab, space or one ASCII character such as ';', not {separator!r}."
                )
        if header is not None and (not isinstance(header, int) or header < 0):
            raise InputError(f"{argument('header')} must be a row's number from 1, or 0 for none, not {header!r}.")
        if decimal not in (None, ".", ","):
            raise InputError(f"{argument('decimal')} must be '.' or ',', not {decimal!r}.")
        return cls(separator, header, decimal)


# This is no context variable, because files are also read on other threads.
_defaults = [Dialect()]


def default_dialect() -> Dialect:
    """The dialect of files for which none is given. Only the command line sets one."""
    return _defaults[-1]


@contextmanager
def reading_as(dialect: Dialect) -> Iterator[None]:
    """Within the block, `default_dialect` gives `dialect`."""
    _defaults.append(dialect)
    try:
        yield
    finally:
        _defaults.pop()


def with_dialect(work: Callable[..., Any]) -> Callable[..., Any]:
    """`work`, made to read files as they are read now, even if it runs in another process."""
    return work if default_dialect() == Dialect() else partial(_run_as, default_dialect(), work)


def _run_as(dialect: Dialect, work: Callable[..., Any], *arguments: Any) -> Any:
    with reading_as(dialect):
        return work(*arguments)
