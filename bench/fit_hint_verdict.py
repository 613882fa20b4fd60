"""Fit the verdict on depths that rest on a hint, and report it with each kind of subject left out.

    python bench/fit_hint_verdict.py DATA [--cases N] [--reuse] [--write]

The camera is fixed or slow, so the tracks cannot check the hint.
"""

import numpy as np

import footage
import nncd_core as nncd
from common import fitting_parser, in_parallel, kept, table
from fit_model_verdict import Row, as_solved
from fit_verdict import ACCURATE, is_wrong, regression, write
from nncd_core._verdict.judge import judge
from nncd_core._verdict.reasons import flaw

MEASUREMENTS = "steadying explained hint_relief from_hint turn width points deformation"
LIMIT = 0.08
KINDS = ("rough", "rough", "rough", "biased", "biased", "held", "in another order")


def hinted(case, kind, rng):
    """A hint with errors that change slowly, a bias for each point, and a gain for each."""
    depths = case.truth[..., 2] - case.truth[..., 2].mean(axis=1, keepdims=True)
    frames, count = depths.shape
    level = np.exp(rng.uniform(np.log(0.01), np.log(2 if kind == "rough" else 0.2)))
    errors = footage.detected(rng.normal(size=(frames, count, 2)), 30, 0.95, rng)[..., 0]
    bias = rng.uniform(0.1, 1) if kind == "biased" else level * rng.random()
    errors = level * errors / errors.std() + bias * rng.normal(size=count)
    hint = depths * np.exp(level / 3 * rng.normal(size=count)) + depths.std() * errors
    if kind == "held":
        return np.tile(hint[0], (frames, 1))
    return hint[:, rng.permutation(count)] if kind == "in another order" else hint


def solved(case, hint, kind):
    result = nncd.solve(case.tracks, depth_hint=hint, **case.options)
    evidence, error = result.diagnostics.evidence, case.error(result.points)
    row = Row(case.data_set, kind == "MediaPipe's", evidence, error, case.error())
    return [(kind, row)] * ("steadying" in evidence)


def filmed(data, seed, index):
    rng, kind = np.random.default_rng((seed, index)), KINDS[index % len(KINDS)]
    case = footage.film(data, rng, ("fixed", "fixed", "slow"), longest=200)
    return solved(case, hinted(case, kind, rng), kind) if case.tracks.shape[1] < 50 else []


def gather(data, count, seed):
    found = in_parallel(filmed, ((data, seed, index) for index in range(count)))
    for case in footage.recorded(data):
        if case.data_set == "mediapipe":
            peer = np.load(data / f"footage/mediapipe/{case.name}.npz")["peer_mediapipe"]
            found.append(solved(case, peer[..., 2], "MediaPipe's"))
    return [pair for own in found for pair in own]


def fit(rows):
    rows = [row for row in rows if not flaw(row.evidence)]
    errors = np.array([row.error for row in rows])
    return regression(as_solved(rows), errors, MEASUREMENTS.split(), LIMIT)


def report(gathered):
    kinds, rows = map(list, zip(*gathered, strict=True))
    fits = {name: fit(r for r in rows if r.species != name) for name in {r.species for r in rows}}
    reliable = np.array([judge(row.evidence, fits[row.species]).reliable for row in rows])
    errors, flat = np.transpose([(row.error, row.flat) for row in rows])
    for kind in [*dict.fromkeys(kinds), "all"]:
        own = (np.array(kinds) == kind) | (kind == "all")
        trusted, accurate = own & reliable, own & (errors < ACCURATE)
        wrong = f"{np.sum(trusted & is_wrong(errors, flat))} of {trusted.sum()}"
        yield kind, int(own.sum()), wrong, f"{np.sum(trusted & accurate)} of {accurate.sum()}"


def main():
    own = fitting_parser(__doc__, seed=3)
    own.add_argument("--cases", type=int, default=2000)
    given = own.parse_args()
    gathered = kept(
        "verdict-hints", given.reuse, lambda: gather(given.data, given.cases, given.seed)
    )
    header = ["hint", "cases", "wrong among reliable", "reliable among accurate"]
    table("each kind of subject left out", header, report(gathered))
    if given.write:
        write("hint", fit(row for _, row in gathered))


if __name__ == "__main__":
    main()
