"""Frames that say nothing new: a copy vouches for its original, and a pause drowns the rest."""

import numpy as np

from .excerpts import Excerpt

_DIGITS = 5  # of a frame's marks, which single precision keeps
_LONG = 4  # times the usual clip's frames: a longer one is thinned where its subject rests
_RESTING = 2.0  # times the distance that noise alone puts between two frames


def _marks(own: Excerpt) -> list[bytes]:
    """For each frame, what stays if it is shifted, scaled, flipped or has its points renamed."""
    images = own.values[:, :2]
    images = images / np.linalg.norm(images, axis=(1, 2), keepdims=True)
    marks = np.hstack([np.sum(np.abs(images) ** power, axis=2) for power in (1, 3)])
    return [row.tobytes() for row in marks.round(_DIGITS)]


def _moving(own: Excerpt) -> Excerpt:
    """Only the frames that differ from the last such one by more than noise."""
    seen, kept = np.sign(own.weights), [0]
    for frame in range(1, len(seen)):
        both = seen[frame] * seen[kept[-1]]
        squares = np.sum((own.values[frame] - own.values[kept[-1]]) ** 2, axis=0)
        if squares @ both >= _RESTING**2 * 4 * own.noise * both.sum():
            kept.append(frame)
    return own.only(np.array(kept))


def without_repeats(excerpts: list[Excerpt], notes: list[str]) -> list[Excerpt]:
    """Each frame once. An excerpt that mostly repeats earlier ones is left out, with a note."""
    owners: dict[bytes, str] = {}
    kept = []
    for own in excerpts:
        firsts = {mark: frame for frame, mark in reversed([*enumerate(_marks(own))])}
        if 2 * len(repeated := firsts.keys() & owners.keys()) > len(firsts):
            notes.append(
                f"{own.label} was left out: it repeats {min(map(owners.__getitem__, repeated))}"
            )
            continue
        kept.append(own.only(np.sort([firsts[mark] for mark in firsts.keys() - repeated])))
        owners |= dict.fromkeys(firsts.keys() - repeated, own.label)
    longest = _LONG * np.median([len(own.numbers) for own in kept] or 0)
    return [_moving(own) if len(own.numbers) > longest else own for own in kept]
