"""Spreadsheets, which are read as the CSV that they would be saved as."""

import csv
import io
import re
import zipfile
from pathlib import Path

from ..._errors import InputError, require
from .damage import check_declared
from .poses import left_out
from .text import Table

_CELL_BYTES = 40  # in the reader and in Python's list, even for an empty cell
_HEAD_BYTES = 4096  # a sheet gives its size near its start
_LEAST_NUMBERS = 3  # in some row of a sheet of tracks; a sheet of settings has fewer


def _check_sizes(path: Path) -> None:
    """One stray cell far from the others would have every cell between them made."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        for name in [name for name in archive.namelist() if name.startswith("xl/worksheets/")]:
            with archive.open(name) as file:
                size = re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', file.read(_HEAD_BYTES))
            if size:
                columns = sum(26**i * (letter - 64) for i, letter in enumerate(size[1][::-1]))
                check_declared(path, "a sheet", (int(size[2]), columns), _CELL_BYTES)


def open_sheet(path: Path, variable: str | None) -> tuple[Table, tuple[str, ...]]:
    """The sheet that was asked for, or the only one with rows of numbers; and any note."""
    _check_sizes(path)
    with path.open("rb") as file:
        book = require("python_calamine", "io").CalamineWorkbook.from_filelike(file)
    sheets = {
        name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
        for name in book.sheet_names
        if variable is None or name.casefold() == variable.casefold()
    }
    tables = [
        name
        for name, rows in sheets.items()
        if len(sheets) == 1
        or any(sum(isinstance(c, float) for c in row) >= _LEAST_NUMBERS for row in rows)
    ]
    if len(tables) != 1:
        problem = f"has no sheet {variable!r}" if variable else "has several sheets"
        raise InputError(
            f"{problem}; choose with --variable (variable= in Python) "
            f"among {', '.join(book.sheet_names)}"
        )
    rows = sheets[tables[0]]
    margin = min(
        (next((i for i, c in enumerate(row) if c != ""), len(row)) for row in rows), default=0
    )
    text = io.StringIO()
    csv.writer(text).writerows(
        [int(c) if isinstance(c, float) and c.is_integer() else c for c in row[margin:]]
        for row in rows
    )
    others = [name for name in book.sheet_names if name != tables[0] and sheets.get(name, True)]
    return Table.open(text.getvalue().encode(), ","), left_out("sheet", others)
