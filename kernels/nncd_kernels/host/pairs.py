"""The distances between points over time. Points are (axes, P, F), so frames fill the lanes."""

import math

import numpy as np

from ..cpu.jit import kernel


@kernel
def distance_moments(points: np.ndarray, edges: np.ndarray, moments: np.ndarray) -> None:
    """Write the (2, E) means and standard deviations of the edges' lengths in space."""
    frames = points.shape[2]
    lengths = np.empty(frames)
    for e in range(len(edges)):
        i, j, mean, square = np.uint64(edges[e, 0]), np.uint64(edges[e, 1]), 0.0, 0.0
        for f in range(np.uint64(frames)):
            x, y = points[0, i, f] - points[0, j, f], points[1, i, f] - points[1, j, f]
            lengths[f] = math.sqrt(x * x + y * y + (points[2, i, f] - points[2, j, f]) ** 2)
            mean += lengths[f]
        mean /= frames
        for f in range(np.uint64(frames)):
            square += (lengths[f] - mean) ** 2
        moments[0, e], moments[1, e] = mean, math.sqrt(square / frames)


@kernel
def recurring_peaks(
    images: np.ndarray, edges: np.ndarray, near: float, dip: float, visits: int, tops: np.ndarray
) -> np.ndarray:
    """Write each edge's greatest length in the image, whose unseen points are NaN.

    Returns (E, F) booleans: where an edge is longer than the share `near` of that. A row is false
    unless it gets there on so many `visits`, and falls below the share `dip` between them.
    """
    frames = np.uint64(images.shape[2])
    squares, reached = np.empty(images.shape[2]), np.zeros((len(edges), images.shape[2]), np.bool_)
    bits = squares.view(np.int64)  # in the same order, and their maximum vectorises
    for e in range(len(edges)):
        i, j, most, count = np.uint64(edges[e, 0]), np.uint64(edges[e, 1]), 0, 0
        for f in range(frames):
            own = (images[0, i, f] - images[0, j, f]) ** 2 + (
                images[1, i, f] - images[1, j, f]
            ) ** 2
            squares[f] = own if own > 0 else 0.0
        for f in range(frames):
            most = max(most, bits[f])
        top = np.int64(most).view(np.float64)
        tops[e], high, low = math.sqrt(top), near**2 * top, dip**2 * top
        for f in range(frames):
            count += squares[f] > high
        if count < visits:
            continue
        count, dipped = 0, True
        for f in range(frames):
            count += dipped & (squares[f] > high)
            dipped = (dipped & (squares[f] <= high)) | (0 < squares[f] < low)
        for f in range(frames * np.uint64(count >= visits)):
            reached[e, f] = squares[f] > high
    return reached
