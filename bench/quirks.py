"""What real pipelines do to keypoints, and whether a result is then still right or says it is not.

    python bench/quirks.py DATA [audit.GUESSING=0,1 ...]

Each quirk is applied to the filmed clips that are reliable without one.
Trials are as in fit_constants.py.
"""

from contextlib import nullcontext

import numpy as np

import fit_constants
import footage
import nncd_core as nncd
from common import in_parallel, parser, table
from fit_verdict import is_wrong


def a_limb(tracks, rng):
    """A twentieth to a third of the points, which lie together."""
    usual, count = np.nanmedian(tracks, axis=0), tracks.shape[1]
    nearest = np.argsort(np.linalg.norm(usual - usual[rng.integers(count)], axis=1))
    return nearest[: max(1, int(count * rng.uniform(0.05, 0.33)))]


def clamped(tracks, rng):
    own = tracks[..., rng.integers(2)]
    np.minimum(own, np.nanquantile(own, rng.uniform(0.85, 0.97)), out=own)


def interpolated(tracks, rng):
    length = max(len(tracks) // 8, 4)
    for path in tracks.swapaxes(0, 1):
        first = rng.integers(len(tracks) - length)
        path[first : first + length] = np.linspace(path[first], path[first + length - 1], length)
    tracks.round(2, out=tracks)


def whole_pixels(tracks, rng):
    tracks.round(out=tracks)


def faint_limb(tracks, rng):
    scores = np.ones(tracks.shape[:2])
    scores[:, a_limb(tracks, rng)] = 10 ** rng.uniform(-4, -1)
    return {"confidence": scores}


def seldom_seen_limb(tracks, rng):
    tracks[max(2, int(len(tracks) * rng.uniform(0.02, 0.2))) :, a_limb(tracks, rng)] = np.nan


def renumbered_end(tracks, rng):
    end = tracks[-max(2, int(len(tracks) * rng.uniform(0.05, 0.3))) :]
    end[:] = end[:, rng.permutation(tracks.shape[1])]


def none(tracks, rng):
    pass


QUIRKS = none, clamped, interpolated, whole_pixels, faint_limb, seldom_seen_limb, renumbered_end


def outcome(data, seed, index, quirk, trial):
    rng = np.random.default_rng((seed, index))
    case = footage.film(data, rng, ("orbit", "orbit", "handheld"), lens=0.3, longest=200)
    tracks = case.tracks.copy()
    options = case.options | (quirk(tracks, rng) or {})
    with fit_constants.trying(*trial) if trial else nullcontext():
        result = nncd.solve(tracks, **options)
    return case.error(result.points), case.error(), result.reliable


def rows(given):
    calls = ((given.data, given.seed, index, none, ()) for index in range(given.cases))
    chosen = [index for index, found in enumerate(in_parallel(outcome, calls)) if found[2]]
    for trial in [(), *fit_constants.parsed(given.trials)]:
        for quirk in QUIRKS:
            calls = ((given.data, given.seed, index, quirk, trial) for index in chosen)
            errors, flat, reliable = np.transpose(in_parallel(outcome, calls))
            wrong = f"{np.sum(is_wrong(errors, flat) & (reliable > 0))} of {reliable.sum():.0f}"
            yield "=".join(trial), quirk.__name__.replace("_", " "), errors.mean(), wrong


if __name__ == "__main__":
    own = parser(__doc__, data=True, backend=False)
    own.add_argument("trials", nargs="*", metavar="MODULE.NAME=VALUES")
    own.add_argument("--cases", type=int, default=300)
    own.add_argument("--seed", type=int, default=21)
    table("quirks", ["trial", "quirk", "mean e3d", "wrong among reliable"], rows(own.parse_args()))
