"""Delimited text as people save it: finding the separator, the header and the numbers."""

import csv
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from .._errors import InputError, require
from ._columns import frame_numbers

_HEAD_LINES = 60
_BLANKS = ("", "nan", "na", "n/a", "#n/a", "null", "none", "-", "?", "<na>")
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|[+-]?inf(inity)?", re.IGNORECASE)
_SPACES = r"\s+"


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def is_blank(cell: str) -> bool:
    return cell.casefold() in _BLANKS


def _cells(line: str, separator: str) -> list[str]:
    cells = (
        line.split()
        if separator == _SPACES
        else next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    )
    return [cell.strip() for cell in cells]


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    """The lines that hold something, numbered from 0."""
    with path.open(encoding="utf-8-sig") as file:
        for number, line in enumerate(file):
            if line.strip(' \t\r\n,;|"'):
                yield number, line.rstrip("\n")


@dataclass(frozen=True)
class Table:
    """A text file's separator and first rows."""

    path: Path
    separator: str
    head: list[tuple[int, list[str]]]  # line numbers from 0, and cells
    padded: bool  # whether spaces follow separators; allowing for that costs pandas a third more

    @classmethod
    def open(cls, path: Path) -> "Table":
        lines = list(islice(_lines(path), _HEAD_LINES))
        if not lines:
            raise InputError("the file holds no data")

        def numbers(separator: str) -> int:
            """How many numbers it yields. A wrong separator cuts fewer clean ones."""
            rows = [_cells(line[:20000], separator) for _, line in lines[-12:]]
            width = Counter(map(len, rows)).most_common(1)[0][0]
            return sum(is_number(cell) for row in rows if width > 1 for cell in row)

        # With decimal commas, a comma also cuts numbers into more numbers, so it is asked last.
        usual = [
            s for s in ";\t|" if 2 * sum(s in line for _, line in lines) > len(lines) and numbers(s)
        ]
        spaced = re.search(r"\d,\d+ +-?\d+,\d", lines[-1][1])
        separator = usual[0] if usual else _SPACES if spaced else max((",", _SPACES), key=numbers)
        head = [(number, _cells(line, separator)) for number, line in lines]
        return cls(path, separator, head, any(f"{separator} " in line for _, line in lines))

    def _decimal_comma(self, first_line: int, text: tuple[int, ...] = ()) -> bool:
        rows = [row for number, row in self.head if number >= first_line]
        cells = [c for row in rows for i, c in enumerate(row) if i not in text and is_number(c)]
        marks = "".join(cells)
        return self.separator != "," and marks.count(",") > marks.count(".")

    def body(self, first_line: int, width: int, text: tuple[int, ...] = ()) -> "Body":
        """The rows from this line on, with `width` columns; those in `text` are labels."""
        pandas = require("pandas", "io")
        comma = self._decimal_comma(first_line, text)
        # Labels that are plain whole numbers parse faster as such.
        sample = [row for number, row in self.head if number >= first_line]
        worded = [
            i
            for i in text
            if not all(re.fullmatch(r"0|[1-9]\d*", "".join(row[i : i + 1])) for row in sample)
        ]
        wide = max([width, *(len(row) for number, row in self.head if number >= first_line)])
        try:
            with warnings.catch_warnings(action="ignore", category=pandas.errors.DtypeWarning):
                frame = pandas.read_csv(
                    self.path,
                    sep=self.separator,
                    header=None,
                    names=range(wide),
                    index_col=False,
                    skiprows=first_line,
                    decimal="," if comma else ".",
                    dtype=dict.fromkeys(worded, "category"),
                    keep_default_na=False,
                    na_values={
                        i: [""] if i in text else ["", "nan", "NaN", "NA"] for i in range(wide)
                    },
                    skipinitialspace=self.padded,
                    skip_blank_lines=False,
                    encoding="utf-8-sig",
                )
        except pandas.errors.ParserError as error:
            raise InputError(
                f"the rows differ in length: {str(error).rpartition('error: ')[2].strip()}"
            ) from error
        if (
            wide == width and len(frame) and not frame[width - 1].hasnans
        ):  # so no row is short or empty
            return Body(frame, np.arange(first_line + 1, first_line + 1 + len(frame)), comma)
        filled = frame.notna().to_numpy()
        if filled[:, width:].any():
            line = first_line + int(filled[:, width:].any(axis=1).argmax()) + 1
            raise InputError(f"line {line} has more than the {width} cells of the header")
        keep = filled.any(axis=1)
        if not filled[:, width - 1].all():  # pandas pads a short row, which would shift its cells
            keep[self._check_lengths(first_line, width)] = True
        if not keep.any():
            raise InputError("there are no rows of data under the header")
        return Body(
            frame if keep.all() else frame[keep], first_line + 1 + np.flatnonzero(keep), comma
        )

    def _check_lengths(self, first_line: int, width: int) -> list[int]:
        """Refuse a row that lacks cells; list the body's rows that hold anything, even NaN."""
        rows = []
        usual = min(width, max((len(row) for n, row in self.head if n >= first_line), default=0))
        for number, line in _lines(self.path):
            count = (
                len(line.split()) if self.separator == _SPACES else line.count(self.separator) + 1
            )
            if number >= first_line:
                rows.append(number - first_line)
                if count < usual:
                    raise InputError(f"line {number + 1} has {count} cells, and the others {usual}")
        return rows

    def matrix(self, exact_shape: bool = False) -> np.ndarray:
        """The file as a matrix of numbers, below any title.

        Empty rows and a last empty column are dropped. With `exact_shape` they are refused, as
        they could as well be unseen.
        """

        def is_data(row: list[str]) -> bool:
            """Even with a few bad cells, which must be reported and not skipped as a title."""
            filled = [cell for cell in row if cell]
            numeric = [c for c in filled if is_blank(c) or re.fullmatch(r"[\d\s.,eE+-]+", c)]
            return len(row) > 1 and 2 * len(numeric) > len(filled)

        first = next((number for number, row in self.head if is_data(row)), None)
        if first is None:
            raise InputError("no row of numbers was found")
        lines = [(number, line) for number, line in _lines(self.path) if number >= first]
        if exact_shape and self.separator != _SPACES:
            self._refuse_empty(lines)
        try:  # clean numbers, at NumPy's speed
            separator = None if self.separator == _SPACES else self.separator
            return np.loadtxt(
                [line for _, line in lines], delimiter=separator, comments=None, ndmin=2
            )
        except ValueError:
            matrix = self._cell_by_cell(lines, self._decimal_comma(first))
        counted = [(edge == np.arange(len(edge))).all() for edge in (matrix[0, 1:], matrix[1:, 0])]
        # pandas numbers the rows and columns from 0, and leaves the corner empty.
        return (
            matrix[1:, 1:]
            if np.isnan(matrix[0, 0]) and all(counted) and min(matrix.shape) > 2
            else matrix
        )

    def _refuse_empty(self, lines: list[tuple[int, str]]) -> None:
        advice = "is empty; delete it, or write NaN in it if it is unseen"
        if all(line.rstrip().endswith(self.separator) for _, line in lines):
            raise InputError(f"the last column {advice}")
        filled = {number for number, _ in lines}
        with self.path.open(encoding="utf-8-sig") as file:
            for number, line in enumerate(islice(file, lines[-1][0])):
                if number > lines[0][0] and number not in filled and self.separator in line:
                    raise InputError(f"line {number + 1} {advice}")

    def _cell_by_cell(self, lines: list[tuple[int, str]], comma: bool) -> np.ndarray:
        rows = [(number + 1, _cells(line, self.separator)) for number, line in lines]
        width = Counter(len(row) for _, row in rows).most_common(1)[0][0]
        while width > 1 and all(len(row) < width or not row[width - 1] for _, row in rows):
            width -= 1  # a separator ends every line
        matrix = np.empty((len(rows), width))
        for index, (line, row) in enumerate(rows):
            if len(row) < width or any(row[width:]):
                raise InputError(f"line {line} has {len(row)} cells, and most lines have {width}")
            matrix[index] = [_number(cell, line, comma) for cell in row[:width]]
        return matrix


def _number(cell: str, line: int, comma: bool) -> float:
    cell = cell.strip().replace("\N{MINUS SIGN}", "-")
    if is_blank(cell):
        return np.nan
    if cell.casefold() in ("true", "false"):
        return float(cell.casefold() == "true")
    if not is_number(cell):
        raise InputError(f"line {line}: {cell!r} is not a number")
    other, name = (".", "point") if comma else (",", "comma")
    if other in cell and re.fullmatch(r"[+-]?[1-9]\d{0,2}[.,]\d{3}", cell):
        raise InputError(f"line {line}: the {name} in {cell!r} could mark decimals or thousands")
    return float(cell.replace(",", "."))


@dataclass(frozen=True)
class Body:
    frame: Any  # a pandas DataFrame
    lines: np.ndarray  # each row's line, counted from 1
    comma: bool  # whether commas mark decimals

    def frame_numbers(self, column: int) -> np.ndarray:
        values = self.frame[column]
        return (
            values.to_numpy()
            if values.dtype == np.int64
            else frame_numbers(self.numbers(column), self.lines)
        )

    def is_numeric(self, column: int) -> bool:
        return self.frame[column].dtype.kind in "fiub"

    def numbers(self, column: int) -> np.ndarray:
        values = self.frame[column]
        if self.is_numeric(column):
            return values.to_numpy(float)
        cells = values.astype(object).fillna("")
        return np.array(
            [
                _number(c, line, self.comma) if isinstance(c, str) else float(c)
                for c, line in zip(cells, self.lines, strict=True)
            ]
        )

    def labels(self, column: int, what: str) -> tuple[list[str], np.ndarray]:
        """The labels in order of appearance, whatever their letter case, and each row's."""
        codes, given = self.frame[column].factorize()
        if (codes < 0).any():
            raise InputError(f"line {self.lines[codes.argmin()]} has no {what}")
        names: dict[str, str] = {}
        texts = [f"{name:.15g}" if isinstance(name, float) else str(name).strip() for name in given]
        keys = [names.setdefault(text.casefold(), text) for text in texts]
        order = {name: index for index, name in enumerate(names.values())}
        return list(order), codes if len(order) == len(keys) else np.array(
            [order[key] for key in keys]
        )[codes]
