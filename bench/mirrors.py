"""How often some frames of a result are the mirror image of the rest, which e3d forgives.

    python bench/mirrors.py DATA [handedness.BOUNCE=0.3,1 ...]

A result is split if mirroring some of its frames would raise the mean correlation of its depths
with the truth by over 0.1. Trials are as in fit_constants.py.
"""

from collections import Counter
from contextlib import nullcontext

import numpy as np

import fit_constants
import footage
import nncd_core as nncd
import sheet_cases
from common import in_parallel, parser, table
from nncd_core import datasets

PATHS = ("round", "round", "orbit", "handheld", "photographs", "tumbling")
SPLIT = 0.1


def page(rng):
    times = np.linspace(0, rng.uniform(0.05, 1.5), int(sheet_cases.log_uniform(rng, 10, 250)))
    material = rng.uniform(-1, 1, (rng.integers(20, 100), 2))
    world = sheet_cases.paper(material, times, rng, bend=rng.uniform(0.3, 1))
    path = rng.choice(["orbit", "orbit", "handheld", "handheld", "random"])
    truth = datasets.film(world, path, rng.integers(2**31))
    truth = truth.with_noise(10 ** rng.uniform(-3.3, -2), rng.integers(2**31))
    return footage.Case("page", path, truth.tracks, truth.points)


def is_split(points, truth):
    depths, true = (a[..., 2] - np.nanmean(a[..., 2], 1, keepdims=True) for a in (points, truth))
    sizes = np.sqrt(np.nansum(depths**2, axis=1) * np.nansum(true**2, axis=1))
    correlations = np.nansum(depths * true, axis=1) / (sizes + 1e-30)
    return np.abs(correlations).mean() - abs(correlations.mean()) > SPLIT


def outcome(data, seed, trial):
    rng = np.random.default_rng(seed)
    case = page(rng) if seed[1] % 3 == 0 else footage.film(data, rng, PATHS, lens=0.3)
    with fit_constants.trying(*trial) if trial else nullcontext():
        result = nncd.solve(case.tracks, refine=nncd.RefineOptions(isometry=False), **case.options)
    subject = case.data_set if case.data_set in ("page", "flier") else "others"
    return subject, result.reliable, is_split(result.points, case.truth)


def rows(arguments):
    for trial in [(), *fit_constants.parsed(arguments.trials)]:
        calls = ((arguments.data, (arguments.seed, i), trial) for i in range(arguments.cases))
        counts = Counter(in_parallel(outcome, calls))
        for subject in ("page", "flier", "others"):
            by_verdict = np.array([[counts[subject, r, s] for s in (0, 1)] for r in (0, 1)])
            shares = (f"{split} of {whole + split}" for whole, split in by_verdict[::-1])
            yield "=".join(trial), subject, *shares


if __name__ == "__main__":
    own = parser(__doc__, data=True, backend=False)
    own.add_argument("trials", nargs="*", metavar="MODULE.NAME=VALUES")
    own.add_argument("--cases", type=int, default=600)
    own.add_argument("--seed", type=int, default=5)
    header = ["trial", "subject", "split among reliable", "among the rest"]
    table("mirrors", header, rows(own.parse_args()))
