"""Tracks as a list of what was seen, since short-lived ones are mostly gaps."""

from typing import NamedTuple

import numpy as np

_GOLDEN = 0.618034  # its multiples spread evenly, modulo 1


class Sightings(NamedTuple):
    """m of them, by point and then by frame."""

    starts: np.ndarray  # (n + 1,): where each point's begin
    frames: np.ndarray  # (m,)
    images: np.ndarray  # (m, 2)
    weights: np.ndarray  # (m,)

    @classmethod
    def of(cls, values: np.ndarray, weights: np.ndarray) -> Sightings:
        """From (F, 2, n) values and (F, n) weights."""
        frames, points = np.divmod(np.flatnonzero(weights > 0), weights.shape[1])
        order = np.argsort(points, kind="stable")
        frames, points = frames[order], points[order]
        starts = np.searchsorted(points, np.arange(weights.shape[1] + 1))
        images = np.array(values[frames, :, points], np.float64, order="C")
        return cls(starts, frames, images, weights[frames, points].astype(np.float64))

    @property
    def lives(self) -> np.ndarray:
        """How often each point is seen."""
        return np.diff(self.starts)

    @property
    def points(self) -> np.ndarray:
        """Each sighting's."""
        return np.repeat(np.arange(len(self.lives)), self.lives)

    @property
    def spans(self) -> tuple[np.ndarray, np.ndarray]:
        """Each point's first frame and last, if all are seen."""
        return self.frames[self.starts[:-1]], self.frames[self.starts[1:] - 1]

    def in_pieces(self, longest: int) -> Sightings:
        """With each track that reaches over more frames cut into several, not all at one frame."""
        (births, deaths), points = self.spans, self.points
        pieces = (self.frames / longest + points * _GOLDEN).astype(int)
        pieces *= (deaths - births)[points] >= longest
        return self._replace(starts=np.union1d(self.starts, 1 + np.flatnonzero(np.diff(pieces))))

    def in_frames(self, frames: np.ndarray) -> Sightings:
        """Those in some sorted frames, which are numbered anew. Points keep their numbers."""
        places = np.searchsorted(frames, self.frames)
        kept = np.flatnonzero(frames.take(places, mode="clip") == self.frames)
        starts = np.searchsorted(kept, self.starts)
        return Sightings(starts, places[kept], self.images[kept], self.weights[kept])

    def of_points(self, points: np.ndarray) -> Sightings:
        """Those of some points, which are numbered anew."""
        lives = self.lives[points]
        starts = np.append(0, np.cumsum(lives))
        kept = np.arange(starts[-1]) + np.repeat(self.starts[points] - starts[:-1], lives)
        return Sightings(starts, *(part[kept] for part in self[1:]))
