"""The most that a table may hold. Rows are not limited."""

from ringfence.errors import InputError

MAX_COLUMNS = 10_000
MAX_CATEGORIES = 10_000
MAX_LINE_BYTES = 16 << 20
# These formats cannot be read piece by piece. Their limits keep a process under 2 GB.
MAX_WORKBOOK_BYTES = 1 << 30  # unpacked
MAX_SHEET_CELLS = 16_000_000  # rows times columns, the empty ones included
MAX_SHEET_MEMORY = 1750 << 20
MAX_JSON_OBJECT_BYTES = 64 << 20
MAX_NESTING = 3  # archives within archives


def require_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(f"There are {columns:,} columns, and the limit is {MAX_COLUMNS:,}. Put each record in a row.")
