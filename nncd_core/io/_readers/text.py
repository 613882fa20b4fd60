"""Delimited text as people save it: finding the separator, the header and the numbers."""

import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from ..._errors import InputError, require
from .poses import NOBODY, Labels
from .timeline import frame_numbers

_HEAD_LINES = 60  # enough to get past a preamble and a header, to rows of data
_TRIED_LINES = 12  # the last of those, which are the likeliest to be data, tell the separator
_TRIED_LETTERS = 20_000  # of each, as a row of dense tracks is slow to split whole
_LEAST_NUMBERED = 3  # rows and columns; with fewer, numbers that count up may well be data
_BLANKS = ("", "nan", "na", "n/a", "#n/a", "null", "none", "-", "?", "<na>")
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|[+-]?inf(inity)?", re.IGNORECASE)
_SPACES = r"\s+"
_TRUTHS = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}
_NOTHING = ' \t\r\n,;|"'  # all that an empty row has


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def is_blank(cell: str) -> bool:
    return cell.casefold() in _BLANKS


def is_word(cell: str) -> bool:
    return not is_number(cell) and not is_blank(cell)


def _cells(line: str, separator: str) -> list[str]:
    if separator != _SPACES:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    elif '"' in line:
        cells = [quoted or plain for quoted, plain in re.findall(r'"([^"]*)"|(\S+)', line)]
    else:
        cells = line.split()
    return [cell.strip() for cell in cells]


def _opened(source: Path | bytes) -> TextIO:
    file = io.BytesIO(source) if isinstance(source, bytes) else source.open("rb")
    return io.TextIOWrapper(file, encoding="utf-8-sig")


def _lines(source: Path | bytes, separator: str | None = None) -> Iterator[tuple[int, str]]:
    """The lines that hold something, or just this separator, numbered from 0."""
    with _opened(source) as file:
        for number, line in enumerate(file):
            if line.strip(_NOTHING) or (separator and separator in line):
                yield number, line.rstrip("\n")


@dataclass(frozen=True)
class Table:
    """A text file's separator and first rows."""

    source: Path | bytes
    separator: str
    head: list[tuple[int, list[str]]]  # line numbers from 0, and cells
    padded: bool  # whether spaces follow separators; allowing for that costs pandas a third more

    @classmethod
    def open(cls, source: Path | bytes, separator: str | None = None) -> Table:
        lines = list(islice(_lines(source), _HEAD_LINES))
        if not lines:
            raise InputError("the file holds no data")

        def numbers(separator: str) -> int:
            """How many numbers it yields. A wrong separator cuts fewer clean ones."""
            rows = [_cells(line[:_TRIED_LETTERS], separator) for _, line in lines[-_TRIED_LINES:]]
            width = Counter(map(len, rows)).most_common(1)[0][0]
            return sum(is_number(cell) for row in rows if width > 1 for cell in row)

        # With decimal commas, a comma also cuts numbers into more numbers, so it is asked last.
        usual = [
            s for s in ";\t|" if 2 * sum(s in line for _, line in lines) > len(lines) and numbers(s)
        ]
        spaced = re.search(r"\d,\d+ +-?\d+,\d", lines[-1][1])
        separator = separator or (
            usual[0] if usual else _SPACES if spaced else max((",", _SPACES), key=numbers)
        )
        head = [(number, _cells(line, separator)) for number, line in lines]
        return cls(source, separator, head, any(f"{separator} " in line for _, line in lines))

    def as_titles(self, cells: list[str]) -> list[str]:
        """A row of the head without the mark of a comment, which `np.savetxt` gives a header."""
        if cells[0] != "#":
            return [re.sub(r"^#\s*(?!N/A)", "", cells[0]), *cells[1:]]
        is_extra = self.separator == _SPACES and len(cells) > len(self.head[-1][1])
        return cells[is_extra:]

    def _decimal_comma(self, first_line: int, text: tuple[int, ...] = ()) -> bool:
        rows = [row for number, row in self.head if number >= first_line]
        cells = [c for row in rows for i, c in enumerate(row) if i not in text and is_number(c)]
        marks = "".join(cells)
        return self.separator != "," and marks.count(",") > marks.count(".")

    def _records_before(self, line: int) -> int:
        """What pandas counts: the lines of a quoted title are one record."""
        delimiter = " " if self.separator == _SPACES else self.separator
        with _opened(self.source) as file:
            *records, last = csv.reader([*islice(file, line), "end"], delimiter=delimiter)
        if last != ["end"]:
            raise InputError(f"a quote above line {line + 1} is never closed")
        return len(records)

    def body(
        self, first_line: int, width: int, text: tuple[int, ...], lead: int, counted: bool
    ) -> Body:
        """The rows from this line on, with `width` columns.

        Args:
            text: the columns that hold labels.
            lead: how many columns come before the positions. A row may end after these.
            counted: whether only its place tells a row's frame, so that an empty one counts.
        """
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
                    io.BytesIO(self.source) if isinstance(self.source, bytes) else self.source,
                    sep=self.separator,
                    header=None,
                    names=range(wide),
                    index_col=False,
                    skiprows=self._records_before(first_line),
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
        if not len(frame):
            raise InputError("there are no rows of data under the header")
        lines = np.arange(first_line + 1, first_line + 1 + len(frame))
        if wide == width and not frame[width - 1].hasnans:  # so no row is short or empty
            return Body(frame, lines, comma)
        if len(extra := np.flatnonzero(frame.iloc[:, width:].notna().any(axis=1))):
            raise InputError(
                f"line {lines[extra[0]]} has more than the {width} cells of the header"
            )
        keep = self._filled(first_line, width, lead, counted)
        keep = keep[keep < len(frame)]
        if not len(keep):
            raise InputError("there are no rows of data under the header")
        skipped = counted and 1 < keep[-1] - keep[0] + 2 - len(keep) < len(keep)
        notes = ("Blank lines were skipped, not taken for unseen frames.",) * bool(skipped)
        return Body(
            frame if len(keep) == len(frame) else frame.iloc[keep], lines[keep], comma, notes
        )

    def _filled(self, first_line: int, width: int, lead: int, counted: bool) -> np.ndarray:
        """The body's rows that count. pandas pads a short row, which would shift its cells."""
        rows, last = [], 0
        usual = min(width, max((len(row) for n, row in self.head if n >= first_line), default=0))
        if (is_spaced := self.separator == _SPACES) and 0 < usual < width:
            raise InputError(
                f"the header has {width} titles, and the rows have {usual} cells; "
                "put quotes round a title that has spaces"
            )
        for number, line in _lines(self.source, self.separator if counted else None):
            if number < first_line:
                continue
            rows.append(number - first_line)
            last = len(rows) if line.strip(_NOTHING) else last
            count = len(_cells(line, _SPACES)) if is_spaced else line.count(self.separator) + 1
            if count < usual and not all(map(is_blank, _cells(line, self.separator)[lead:])):
                raise InputError(f"line {number + 1} has {count} cells, and the others {usual}")
        return np.array(rows[:last], int)

    def matrix(self, exact_shape: bool = False) -> np.ndarray:
        """The file as a matrix of numbers, below any title.

        Blank lines, empty rows at either end and a last empty column are dropped. An empty row
        between others is NaN. With `exact_shape`, that and the column are refused, as they could
        as well be spacing.
        """

        def is_data(row: list[str]) -> bool:
            """Even with a few bad cells, which must be reported and not skipped as a title."""
            filled = [cell for cell in row if cell]
            numeric = [c for c in filled if is_blank(c) or re.fullmatch(r"[\d\s.,eE+-]+", c)]
            return len(row) > 1 and 2 * len(numeric) > len(filled)

        first = next((number for number, row in self.head if is_data(row)), None)
        if first is None:
            raise InputError("no row of numbers was found")
        lines = [pair for pair in _lines(self.source, self.separator) if pair[0] >= first]
        while not lines[-1][1].strip(_NOTHING):
            lines.pop()
        if exact_shape and self.separator != _SPACES:
            self._refuse_empty(lines)
        try:  # clean numbers, at NumPy's speed
            separator = None if self.separator == _SPACES else self.separator
            texts = [line for _, line in lines]
            matrix = np.loadtxt(texts, delimiter=separator, comments=None, ndmin=2)
        except ValueError:
            matrix = self._cell_by_cell(lines, self._decimal_comma(first))
        return self._unnumbered(matrix, [number for number, _ in self.head].index(first))

    def _unnumbered(self, matrix: np.ndarray, first: int) -> np.ndarray:
        """Without the numbers from 0 that pandas gives rows, under no title, and columns.

        `first` is the index of the matrix's first row in the head.
        """
        if min(matrix.shape) < _LEAST_NUMBERED:
            return matrix
        row, titles = self.head[first][1], self.head[first - 1][1] if first else []
        numbers = [str(column) for column in range(len(row))]
        if row == ["", *numbers[:-1]] and _counts(matrix[1:, 0]):
            return matrix[1:, 1:]
        if row == numbers and (matrix[np.isfinite(matrix)] % 1).any():
            return matrix[1:]
        is_indexed = len(titles) == len(row) and not titles[0] and all(titles[1:])
        return matrix[:, 1:] if is_indexed and _counts(matrix[:, 0]) else matrix

    def _refuse_empty(self, lines: list[tuple[int, str]]) -> None:
        advice = "is empty; delete it, or write NaN in it if it is unseen"
        if all(line.rstrip().endswith(self.separator) for _, line in lines):
            raise InputError(f"the last column {advice}")
        for number, line in lines:
            if not line.strip(_NOTHING):
                raise InputError(f"line {number + 1} {advice}")

    def _cell_by_cell(self, lines: list[tuple[int, str]], comma: bool) -> np.ndarray:
        rows = [(number + 1, _cells(line, self.separator)) for number, line in lines]
        width = Counter(len(row) for _, row in rows).most_common(1)[0][0]
        while width > 1 and all(len(row) < width or not row[width - 1] for _, row in rows):
            width -= 1  # a separator ends every line
        matrix = np.empty((len(rows), width))
        for index, (line, row) in enumerate(rows):
            row = row if any(row) else [""] * width
            if len(row) < width or any(row[width:]):
                raise InputError(f"line {line} has {len(row)} cells, and most lines have {width}")
            matrix[index] = [_number(cell, line, comma) for cell in row[:width]]
        return matrix


def _counts(column: np.ndarray) -> bool:
    return np.array_equal(column, np.arange(len(column)))


def _number(cell: str, line: int, comma: bool) -> float:
    cell = cell.strip().replace("\N{MINUS SIGN}", "-")
    if is_blank(cell):
        return np.nan
    if cell.casefold() in _TRUTHS:
        return _TRUTHS[cell.casefold()]
    if not is_number(cell):
        raise InputError(f"line {line}: {cell!r} is not a number")
    other, name = (".", "point") if comma else (",", "comma")
    if other in cell and re.fullmatch(r"[+-]?[1-9]\d{0,2}[.,]\d{3}", cell):
        raise InputError(f"line {line}: the {name} in {cell!r} could mark decimals or thousands")
    return float(cell.replace(",", "."))


@dataclass(frozen=True)
class Body:
    frame: Any  # a pandas DataFrame, or a list of columns
    lines: np.ndarray  # each row's line, counted from 1
    comma: bool = False  # whether commas mark decimals
    notes: tuple[str, ...] = ()

    @classmethod
    def of(cls, columns: list[np.ndarray]) -> Body:
        """For a table that was never text. Columns of numbers then spare pandas' slow import."""
        return cls(columns, np.arange(1, len(columns[0]) + 1))

    def _series(self, column: int) -> Any:
        values = self.frame[column]
        return require("pandas", "io").Series(values) if isinstance(values, np.ndarray) else values

    def frame_numbers(self, column: int) -> np.ndarray:
        values = self.frame[column]
        return (
            np.asarray(values)
            if values.dtype == np.int64
            else frame_numbers(self.numbers(column), self.lines)
        )

    def is_numeric(self, column: int) -> bool:
        return self.frame[column].dtype.kind in "fiub"

    def holds_numbers(self, column: int) -> bool:
        """Whether its first cells are numbers or truths, however they are written."""
        if self.is_numeric(column):
            return True
        cells = [str(cell).strip() for cell in self._series(column).dropna()[:_HEAD_LINES]]
        return 2 * sum(is_word(c) and c.casefold() not in _TRUTHS for c in cells) <= len(cells)

    def numbers(self, column: int) -> np.ndarray:
        values = self.frame[column]
        if values.dtype.kind in "fiub":
            return np.asarray(
                values if isinstance(values, np.ndarray) else values.to_numpy(), float
            )
        cells = self._series(column).astype(object).fillna("")
        return np.array(
            [
                _number(c, line, self.comma) if isinstance(c, str) else float(c)
                for c, line in zip(cells, self.lines, strict=True)
            ]
        )

    def labels(self, column: int, required: str = "") -> Labels:
        """The column as labels. `required` is what to call one, if no row may lack it."""
        codes, given = self._series(column).factorize()
        texts = [f"{name:.15g}" if isinstance(name, float) else str(name).strip() for name in given]
        labels = Labels.of("" if text in ("None", "nan", "NaN") else text for text in texts)
        if len(labels.names) < len(texts):
            codes = np.append(labels.codes, NOBODY)[codes]
        if required and codes.min() == NOBODY:
            raise InputError(f"line {self.lines[codes.argmin()]} has no {required}")
        return Labels(labels.names, codes)
