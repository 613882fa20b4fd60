"""What every reader gives."""

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..._tracks import Tracks

NOBODY = -1  # the code of a row that has no label
_MOST_LISTED = 6  # names in one message


def folded(name: str) -> str:
    """What is left of a name without its letter case, its form in Unicode or a final full stop."""
    return unicodedata.normalize("NFKC", name).casefold().removesuffix(".")


@dataclass(frozen=True)
class Labels:
    """A label for each row: the distinct ones, and each row's index among them."""

    names: list[str]
    codes: np.ndarray

    @classmethod
    def of(cls, texts: Iterable[str]) -> Self:
        """In order of appearance, however each is typed. An empty text is no label."""
        seen: dict[str, tuple[int, str]] = {}
        codes = [seen.setdefault(folded(t), (len(seen), t))[0] if t else NOBODY for t in texts]
        return cls([name for _, name in seen.values()], np.array(codes, int))

    def at(self, rows: np.ndarray) -> Self:
        return replace(self, codes=self.codes[rows])

    def joined(self, other: Labels | None, separator: str = " ") -> Labels:
        """A label for each combination. One that never varies adds nothing."""
        if other is None or len(other.names) < 2:
            return self
        if len(self.names) < 2:
            return other
        ours, theirs = ["", *self.names], ["", *other.names]
        keys = (self.codes + 1) * len(theirs) + other.codes + 1
        distinct, rows = np.unique(keys, return_inverse=True)
        pairs = zip(*np.divmod(distinct, len(theirs)), strict=True)
        texts = (separator.join(filter(None, (ours[a], theirs[b]))) for a, b in pairs)
        return Labels.of(texts).at(rows)


@dataclass(frozen=True)
class Poses:
    """Rows that each hold one subject in one frame, in any order.

    `rows.frames` may repeat, and is None where the rows are simply the frames. `rows.depth_hint`
    is the file's z, whatever that turns out to be.
    """

    rows: Tracks
    owners: Labels | None = None  # NOBODY is told from the others by how it moves
    views: Labels | None = None  # cameras or videos, which each have their own frames
    lines: np.ndarray | None = None  # of a text file, for messages
    name: str = ""
    about: str = ""  # titles that may tell which model numbered the points
    one_body: bool = False  # the user chose these points, so their names split nothing


def listing(names: Sequence[str]) -> str:
    more = len(names) - _MOST_LISTED
    return ", ".join(names[:_MOST_LISTED]) + (f" and {more} more" if more > 0 else "")


def left_out(what: str, names: Sequence[str]) -> tuple[str, ...]:
    """The note for these columns, variables or files, if there are any."""
    return (f"Left out the {what}{'s' * (len(names) > 1)} {listing(names)}.",) if names else ()


def noted(tracks: Tracks, *notes: str) -> Tracks:
    return replace(tracks, notes=(*tracks.notes, *notes))


def are_flags(values: np.ndarray) -> bool:
    """Whether there is only 0 and 1, and the 2 with which COCO marks a visible point."""
    return bool(((values == 0) | (values == 1) | (values == 2) | np.isnan(values)).all())


def typical_step(array: np.ndarray, lag: int = 1) -> float:
    """The typical change along the first axis; NaN if nothing is seen twice."""
    with np.errstate(invalid="ignore"):
        steps = np.abs(array[lag:] - array[:-lag])
    steps = steps[np.isfinite(steps)]
    return float(np.median(steps)) if steps.size else np.nan
