"""How often some frames of a result are the mirror image of the rest, which e3d forgives.

    python bench/mirrors.py DATA [handedness.BOUNCE=0.3,1 ...]

A result is split if mirroring some of its frames would raise the mean correlation of its depths
with the truth by over 0.1. With --herds, the results are whole clips, each solved by a model that
was learned from it, and a split one is the mirror image of the rest.
Trials are as in fit_constants.py.
"""

from collections import Counter
from contextlib import nullcontext
from dataclasses import replace

import numpy as np

import fit_constants
import footage
import herds
import nncd_core as nncd
import sheet_cases
from common import in_parallel, parser, table
from nncd_core import datasets

PATHS = ("round", "round", "orbit", "handheld", "photographs", "tumbling")
HERDS = ("flier", "cheetah", "people", "flier", "swimmer", "labrador", "puppet")
SPLIT = 0.1


def page(rng):
    times = np.linspace(0, rng.uniform(0.05, 1.5), int(sheet_cases.log_uniform(rng, 10, 250)))
    material = rng.uniform(-1, 1, (rng.integers(20, 100), 2))
    world = sheet_cases.paper(material, times, rng, bend=rng.uniform(0.3, 1))
    path = rng.choice(["orbit", "orbit", "handheld", "handheld", "random"])
    truth = datasets.film(world, path, rng.integers(2**31))
    truth = truth.with_noise(10 ** rng.uniform(-3.3, -2), rng.integers(2**31))
    return footage.Case("page", path, truth.tracks, truth.points)


def brisk(data, rng):
    """A person's recorded motion at a half to a sixth of its frame rate."""
    world = np.load(rng.choice(sorted(data.glob("motion/*.npz"))))["points"].astype(float)
    world = world[rng.integers(len(world) // 3) :: rng.integers(2, 7)][:150]
    path = rng.choice(["orbit", "orbit", "handheld", "random"])
    truth = datasets.film(world, path, rng.integers(2**31))
    truth = truth.with_noise(rng.choice([0, 0.002, 0.01]), rng.integers(2**31))
    return footage.Case("brisk", path, truth.tracks, truth.points)


def correlations(points, truth):
    """(F,): of each frame's depths with the true ones."""
    depths, true = (a[..., 2] - np.nanmean(a[..., 2], 1, keepdims=True) for a in (points, truth))
    sizes = np.sqrt(np.nansum(depths**2, axis=1) * np.nansum(true**2, axis=1))
    return np.nansum(depths * true, axis=1) / (sizes + 1e-30)


def of_clip(data, rng, index):
    if index % 4 < 2:
        case = brisk(data, rng) if index % 4 else page(rng)
    else:
        case = footage.film(data, rng, PATHS, lens=0.3)
    result = nncd.solve(case.tracks, refine=nncd.RefineOptions(isometry=False), **case.options)
    own = correlations(result.points, case.truth)
    return [(case.data_set, result.reliable, np.abs(own).mean() - abs(own.mean()) > SPLIT)]


def of_herd(data, rng, index):
    species = HERDS[index % len(HERDS)]
    worlds = herds.motions(data, species, int(rng.integers(25, 40)), rng.choice([8, 12, 20]), rng)
    cases = herds.film(species, worlds, replace(herds.Setup.drawn(rng), headings=360), rng)
    model = herds.learned(cases)
    results = [nncd.solve(case.tracks, model=model, **case.options) for case in cases]
    pairs = zip(results, cases, strict=True)
    own = np.array([correlations(result.points, case.truth).mean() for result, case in pairs])
    return [(species, r.reliable, c < 0) for r, c in zip(results, own * own.sum(), strict=True)]


def outcomes(solve, data, seed, index, trial):
    with fit_constants.trying(*trial) if trial else nullcontext():
        found = solve(data, np.random.default_rng((seed, index)), index)
    return [
        (name if name in ("page", "flier", "brisk") else "others", *rest) for name, *rest in found
    ]


def rows(arguments):
    shared = of_herd if arguments.herds else of_clip, arguments.data, arguments.seed
    for trial in [(), *fit_constants.parsed(arguments.trials)]:
        calls = ((*shared, index, trial) for index in range(arguments.herds or arguments.cases))
        counts = Counter(own for found in in_parallel(outcomes, calls) for own in found)
        for subject in sorted({subject for subject, *_ in counts}):
            by_verdict = np.array([[counts[subject, r, s] for s in (0, 1)] for r in (0, 1)])
            shares = (f"{split} of {whole + split}" for whole, split in by_verdict[::-1])
            yield "=".join(trial), subject, *shares


if __name__ == "__main__":
    own = parser(__doc__, data=True, backend=False)
    own.add_argument("trials", nargs="*", metavar="MODULE.NAME=VALUES")
    own.add_argument("--cases", type=int, default=800)
    own.add_argument("--herds", type=int, default=0)
    own.add_argument("--seed", type=int, default=5)
    header = ["trial", "subject", "split among reliable", "among the rest"]
    table("mirrors", header, rows(own.parse_args()))
