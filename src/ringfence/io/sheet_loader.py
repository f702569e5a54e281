"""A program that copies a workbook's main sheet into Arrow files: WORKBOOK FOLDER MOST_CELLS MOST_BYTES.

The library that reads workbooks sets memory aside for every cell up to the last, and aborts if it gets none. So it runs
in this process of its own, under a cap. It imports nothing of Ringfence's, to start quickly.
"""

import json
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import fastexcel
import pyarrow as pa


def copy_main_sheet(workbook: Path, folder: Path, most_cells: int) -> dict[str, Any]:
    """Writes the sheet as `string.arrow` and as `float.arrow`. Far smaller sheets, such as a cover, are passed over."""
    book = fastexcel.read_excel(workbook.read_bytes())
    sizes = {}
    for name in book.sheet_names:
        sheet = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
        size = sheet.height * sheet.width * (sheet.visible == "visible")
        if size > most_cells:
            return {"too_large": True}
        if size:
            sizes[name] = size
            _write(sheet, folder / f"{len(sizes)}.arrow")
        del sheet
    for number, (name, size) in enumerate(sizes.items(), 1):
        if size * 10 >= max(sizes.values()):
            (folder / f"{number}.arrow").rename(folder / "string.arrow")
            _write(book.load_sheet(name, header_row=None, skip_rows=0, dtypes="float"), folder / "float.arrow")
            return {"sheet": name, "others": len(sizes) - 1}
    return {}


def _write(sheet: Any, path: Path) -> None:
    cells = sheet.to_arrow()
    with pa.ipc.new_file(str(path), cells.schema) as file:
        file.write_batch(cells)


def _cap_memory(most_bytes: int) -> None:
    with suppress(ImportError, OSError, ValueError):  # Windows has no such cap, and a lower one may be in force.
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_DATA, (most_bytes, resource.getrlimit(resource.RLIMIT_DATA)[1]))


if __name__ == "__main__":
    _workbook, _folder, _most_cells, _most_bytes = sys.argv[1:]
    _cap_memory(int(_most_bytes))
    try:
        print(json.dumps(copy_main_sheet(Path(_workbook), Path(_folder), int(_most_cells))))
    except fastexcel.FastExcelError as error:
        print(json.dumps({"damage": str(error)}))
