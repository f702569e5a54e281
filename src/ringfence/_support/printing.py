"""Users' text on standard output: as it is for a program, and harmless for a terminal."""

import re
import sys

# Control characters but the line feed, and the marks that reorder text.
_UNPRINTABLE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    r"""`text` with whatever would steer a terminal spelled out. Line feeds stay.

    >>> print(printable("red\x1b[31m"))
    red\x1b[31m
    """
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def print_data(data: str | bytes) -> None:
    """Print what a program may be reading: in UTF-8 whatever the locale, and with no line end added."""
    encoded = data.encode() if isinstance(data, str) else data
    if sys.stdout.isatty():
        sys.stdout.write("\t".join(map(printable, encoded.decode().split("\t"))))
    elif buffer := getattr(sys.stdout, "buffer", None):  # a notebook's has none
        sys.stdout.flush()
        buffer.write(encoded)
    else:
        sys.stdout.write(encoded.decode())
    sys.stdout.flush()
