"""How the verdict fares on subjects that barely move, for each least change of the picture.

    python bench/fit_still.py DATA

The library's limit was chosen on seed 5. "Accurate" and "wrong" are as in fit_verdict.py. Sheets
are left to fit_sheets.py.
"""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.signal import lfilter
from scipy.spatial.transform import Rotation

import fit_drift
import fit_verdict
import footage
import sheet_cases
from common import in_parallel, parser, table
from nncd_core import datasets
from nncd_core._methods.auto import kind_of
from nncd_core._verdict import judge, reasons

METHODS = ("auto", "published")
LIMITS = (0, 0.007, 0.01, 0.015, 0.02, 0.03)


def animal(data, frames, rng):
    """A few of the recorded frames of a person or an animal."""
    species = rng.choice(sorted((data / "herds").iterdir()))
    points = np.load(rng.choice(sorted(species.glob("*.npz"))))["points"].astype(float)
    return fit_drift.slowed(points * [1, -1, 1], frames, min(len(points) - 2, 20), rng)


SUBJECTS = (fit_drift.paper, fit_drift.head, fit_drift.figure, fit_drift.surface, animal)


def case(data, subject, rng):
    between = partial(sheet_cases.log_uniform, rng)
    frames = int(between(6, 200))
    world = subject(data, frames, rng)
    world = world[:, rng.permutation(world.shape[1])[: int(between(12, 500))]]
    world = world - world.mean(axis=1, keepdims=True)
    world = world[0] + between(0.02, 1) * (world - world[0])
    sway = np.radians(between(0.3, 30)) * sheet_cases.signals(np.linspace(0, 1, frames), 3, rng)
    facing = Rotation.from_euler("y", rng.uniform(-50, 50), degrees=True)
    points = world @ (Rotation.from_rotvec(sway.T) * facing).as_matrix().mT
    seen = datasets.Sequence(points[..., :2].copy(), points, None)
    if rng.random() < 2 / 3:
        seen = seen.in_perspective(between(4, 20))
    noise = between(5e-4, 0.016)
    lasting = lfilter([0.3], [1, -0.95], rng.normal(size=seen.tracks.shape), axis=0)
    lasting *= noise * seen.radius * (rng.random() < 0.4)
    seen = seen.with_noise(noise, rng.integers(2**31))
    seen = (seen, seen, seen.with_missing(0.2), seen.with_gaps(0.3))[rng.integers(4)]
    if seen.tracks.shape[1] > 150 and frames > 30 and rng.random() < 0.3:
        seen = replace(seen, tracks=sheet_cases.short_lived(seen.tracks, between(8, 30), rng))
    options = {"intrinsics": seen.intrinsics}
    own = footage.Case(subject.__name__, "", seen.tracks + lasting, seen.points, options)
    return own if seen.intrinsics is not None and rng.random() < 0.5 else own.uncalibrated()


def solve(data, seed, index):
    own = case(data, SUBJECTS[index % len(SUBJECTS)], np.random.default_rng([seed, index]))
    return [fit_verdict.solve(own, False, method) for method in METHODS]


def is_reliable(evidence, method, limit):
    name = kind_of(evidence) if method == "auto" else method
    calibration = judge.calibration(name, reasons.by_motion)._replace(least_change=limit)
    return judge.judge(evidence, calibration).reliable


def tally(solved, method, limit):
    reliable = np.array([is_reliable(own.evidence, method, limit) for own in solved])
    errors, flat = np.array([(own.errors[-1], own.flat) for own in solved]).T
    wrong, accurate = fit_verdict.is_wrong(errors, flat), errors < fit_verdict.ACCURATE
    counts = np.sum([reliable & wrong, reliable, reliable & accurate, accurate], axis=1)
    return "{} of {}; {} of {}".format(*counts)


def main():
    own = parser(__doc__, data=True, backend=False)
    own.add_argument("--seed", type=int, default=6)
    own.add_argument("--cases", type=int, default=600, help="how many to film")
    arguments, rows = own.parse_args(), []
    calls = ((arguments.data, arguments.seed, index) for index in range(arguments.cases))
    solved = in_parallel(solve, calls)
    for limit in LIMITS:
        pairs = zip(zip(*solved, strict=True), METHODS, strict=True)
        rows.append([limit, *(tally(own, method, limit) for own, method in pairs)])
    table("Wrong among reliable; reliable among accurate", ["least change", *METHODS], rows)


if __name__ == "__main__":
    main()
