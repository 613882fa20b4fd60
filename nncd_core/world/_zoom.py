"""How the subject's size in the picture changes as it comes nearer."""

import numpy as np

_POINTS, _FRAMES = 40, 500  # a sample that is enough to find steady pairs, at a fixed cost
_PAIRS = 60  # the steadiest, which then measure every frame
_ROUNDS = 4  # of reweighting; more change nothing that matters
_EXACT = 1e-6  # a pair's relative spread counts as no less, so that weights stay finite


def _log_lengths(points: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(points[:, pairs[0]] - points[:, pairs[1]], axis=2)
    return np.log(np.maximum(lengths, _EXACT * lengths.max()))


def zoom(points: np.ndarray) -> np.ndarray:
    """(F,) the size of (F, P, 3) finite points in each frame, with a geometric mean of one.

    It is the change common to the distances that otherwise stay steady, such as bones.
    """
    points = points[:, :: -(-points.shape[1] // _POINTS)]
    sample = points[:: -(-len(points) // _FRAMES)]
    pairs = np.array(np.triu_indices(points.shape[1], 1))
    pairs = pairs[:, (sample[:, pairs[0]] != sample[:, pairs[1]]).any(axis=(0, 2))]
    lengths = _log_lengths(sample, pairs)
    changes = lengths - lengths.mean(axis=0)
    common = np.median(changes, axis=1)
    for _ in range(_ROUNDS):
        variances = np.var(changes - common[:, None], axis=0) + _EXACT**2
        steadiest = np.argsort(variances)[:_PAIRS]
        # The steadiest few share one weight, or a single pair would come to decide alone.
        weights = 1 / np.maximum(variances[steadiest], variances[steadiest[:6]].max())
        common = np.average(changes[:, steadiest], axis=1, weights=weights)
    sizes = np.average(_log_lengths(points, pairs[:, steadiest]), axis=1, weights=weights)
    return np.exp(sizes - sizes.mean())
