"""Fit the verdict on sheets to sheets made here, and report it on others and on recorded ones.

    python bench/fit_sheets.py [--data DATA] [--write]

Each case is solved without the sheet hypothesis, and then as a sheet whatever the evidence. A
quarter of the cases are no sheets, and further ones barely move. The recorded sheets are never
part of the fit.
"""

from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np

import fit_drift
import fit_still
import fit_verdict
import footage
import nncd_core as nncd
import sheet_cases
from common import DATA_HELP, fitting_parser, in_parallel, kept, table
from fit_verdict import ACCURATE, SCALES, held_back, is_wrong
from nncd_core._sheets import hypothesis
from nncd_core._verdict import judge
from nncd_core._verdict.reasons import flaw

MEASUREMENTS = (
    "mean_strain unexplained least_slope perspective ambiguity from_start "
    "depth_motion thickness width uneven_relief noise change points frames"
)
LIMIT = 0.06
FOLDS = 5


class Solved(NamedTuple):
    kind: str
    name: str
    recorded: bool
    evidence: dict
    errors: list  # at each of SCALES
    flat: float
    tried: bool  # whether the default would have tried it as a sheet
    rival: tuple  # the verdict without the hypothesis
    rival_error: float


def no_sheet(rng):
    """A head, a rope, a soft surface, an animal or two things, which may look like one."""
    if rng.random() < 0.25:
        return sheet_cases.turning_head(rng)
    frames = int(rng.integers(15, 70))
    if rng.random() < 0.2:
        material = rng.uniform(-1, 1, (rng.integers(30, 600), 2)) * [1, rng.uniform(0, 0.03)]
        times = np.linspace(0, rng.uniform(0.2, 1), frames)
        shapes = sheet_cases.paper(material, times, rng, bend=rng.uniform(0, 1))
    elif rng.random() < 0.35:
        times = np.linspace(0, rng.uniform(0.2, 1), frames)
        parts = [
            sheet_cases.paper(rng.uniform(-1, 1, (rng.integers(40, 400), 2)), times, rng, dome=0.5)
            * rng.uniform(0.3, 0.7)
            + [side * rng.uniform(0.3, 0.8), 0, rng.uniform(-0.5, 0.5)]
            + 0.2 * np.sin(np.outer(times, rng.uniform(1, 6, 3)))[:, None]
            for side in (-1, 1)
        ]
        shapes = np.concatenate(parts, axis=1)
    else:
        make = rng.choice([footage.blob, footage.blob, footage.swimmer, footage.flier])
        world = make(frames, rng)
        shapes = nncd.datasets.film(
            world, rng.choice(["handheld", "fixed"]), rng.integers(99)
        ).points
        shapes = shapes / np.abs(shapes).max()
    tracks, truth, intrinsics = sheet_cases.filmed(
        shapes, 2.5 * 20 ** rng.random(), rng.random(), rng
    )
    if tracks.shape[1] > 300:
        tracks = sheet_cases.short_lived(tracks, rng.uniform(8, 100), rng)
    return tracks, truth, intrinsics


def made(count, seed):
    for index in range(count):
        rng, kind = np.random.default_rng([seed, index]), "sheets" if index % 4 else "no sheets"
        tracks, truth, intrinsics = (sheet_cases.varied if index % 4 else no_sheet)(rng)
        case = footage.Case(kind, str(index), tracks, truth, {"intrinsics": intrinsics})
        yield case if rng.random() < 0.5 else case.uncalibrated()


def still(count, seed):
    """Sheets, heads and figures that barely move, and so keep every length whatever their depth."""
    subjects = fit_drift.paper, fit_drift.head, fit_drift.figure
    for index in range(count):
        case = fit_still.case(None, subjects[index % 3], np.random.default_rng([seed, index, 1]))
        yield replace(case, data_set="barely moving")


def recorded(data):
    for path in sorted(data.glob("surfaces/*.npz")):
        file = np.load(path)
        tracks, truth = (file[name].astype(float) for name in ("tracks", "points"))
        case = footage.Case(
            "recorded", path.stem, tracks, truth, {"intrinsics": file["intrinsics"]}
        )
        yield from (case, case.uncalibrated())


def thinned(data, count=8):
    """Parts of the recorded sheets, with fewer views and points, noise, gaps and mismatches."""
    rng = np.random.default_rng(0)
    for case in recorded(data):
        for _ in range(count // 2):
            rows, columns = (
                np.sort(rng.permutation(size)[: int(least * 7 ** rng.random())])
                for size, least in zip(case.tracks.shape[:2], (4, 30), strict=True)
            )
            tracks, truth = (array[np.ix_(rows, columns)] for array in (case.tracks, case.truth))
            tracks = tracks + rng.normal(0, rng.choice([0, 0.5, 1]), tracks.shape)
            if rng.random() < 0.3:
                tracks = sheet_cases.mismatched(tracks, 0.02, rng)
                tracks[rng.random(tracks.shape[:2]) < 0.2] = np.nan
            yield replace(case, data_set="recorded, thinned", tracks=tracks, truth=truth)


def solve(case):
    """None if it cannot be solved as a sheet at all."""
    other = nncd.solve(case.tracks, refine=nncd.RefineOptions(isometry=False), **case.options)
    said = other.diagnostics
    rival = judge.Verdict(said.expected_error, other.reliable, said.reason, said.depth_scale)
    probe, tried = hypothesis.is_worth_trying, []

    def always(frames, sample, _):
        tried.append(probe(frames, sample, rival))
        return True

    with mock.patch.multiple(hypothesis, is_worth_trying=always, prevails=lambda *_: True):
        result = nncd.solve(case.tracks, refine=nncd.RefineOptions(hold_back=False), **case.options)
    if result.diagnostics.strain is None:
        return None
    errors = [case.error(held_back(result, scale)) for scale in SCALES]
    outcome = result.diagnostics.evidence, errors, case.error(), tried[0]
    return (case.data_set, case.name, False, *outcome, tuple(rival), case.error(other.points))


def calibrate(solved):
    least = hypothesis.LEAST_CHANGE
    solved = [own for own in solved if own.tried and not flaw(own.evidence, least)]
    errors = np.array([own.errors[-1] for own in solved])
    fitted = fit_verdict.regression(solved, errors, MEASUREMENTS.split(), LIMIT)
    return fitted._replace(least_change=least)


class Outcome(NamedTuple):
    verdict: judge.Verdict
    error: float  # as a sheet
    chosen: bool


def outcome(own, calibration):
    verdict = judge.judge(own.evidence, calibration)
    chosen = own.tried and hypothesis.prevails(verdict, judge.Verdict(*own.rival))
    return Outcome(verdict, np.interp(verdict.depth_scale, SCALES, own.errors), chosen)


def summary(label, pairs):
    chosen = np.array([found.chosen for _, found in pairs])
    expected, reliable = np.array([found.verdict[:2] for _, found in pairs]).T
    errors, rivals, flat = np.array([(f.error, own.rival_error, own.flat) for own, f in pairs]).T
    reliable, accurate = chosen & (reliable > 0), chosen & (errors < ACCURATE / 2)
    wrong = is_wrong(errors, flat)
    return [
        label,
        f"{chosen.sum()} of {len(pairs)}",
        np.sum(~chosen & (errors < rivals / 2)),
        np.sum(chosen & (errors > 1.5 * rivals)),
        f"{np.sum(reliable & (errors > ACCURATE))}, {np.sum(reliable & wrong)} of {reliable.sum()}",
        f"{np.sum(reliable & accurate)} of {accurate.sum()}",
        *(f"{ratio:.2f}" for ratio in np.quantile((errors / expected)[chosen], [0.5, 0.95])),
    ]


def report(solved, real):
    pairs = []
    for fold in range(FOLDS):
        calibration = calibrate([own for i, own in enumerate(solved) if i % FOLDS != fold])
        pairs += [(own, outcome(own, calibration)) for own in solved[fold::FOLDS]]
    calibration = calibrate(solved)
    pairs += [(own, outcome(own, calibration)) for own in real]
    header = ["left out", "taken for a sheet", "not, at twice the error", "so, at 1.5 times"]
    header += ["reliable but over 0.1, wrong", "reliable among those under 0.05"]
    header += ["error / expected, median", "95th percentile"]
    kinds = dict.fromkeys(own.kind for own, _ in pairs)
    rows = [summary(kind, [pair for pair in pairs if pair[0].kind == kind]) for kind in kinds]
    table("verdict-sheet", header, rows)
    whole = (pair for pair in pairs if pair[0].kind == "recorded")
    rows = [[own.name, found.error, *found.verdict[:2], found.chosen] for own, found in whole]
    table("recorded sheets", ["case", "e3d", "expected", "reliable", "taken for a sheet"], rows)


def main():
    own = fitting_parser(__doc__, seed=1, data=False)
    own.add_argument("--data", type=Path, help=DATA_HELP)
    own.add_argument("--cases", type=int, default=480, help="how many of each family to make")
    arguments = own.parse_args()
    cases = chain(made(arguments.cases, arguments.seed), still(arguments.cases, arguments.seed))
    rows = kept(
        "verdict-sheet", arguments.reuse, lambda: [*filter(None, in_parallel(solve, zip(cases)))]
    )
    solved = [Solved(*row) for row in rows]
    real = [*recorded(arguments.data), *thinned(arguments.data)] if arguments.data else []
    report(solved, [Solved(*row) for row in in_parallel(solve, zip(real)) if row])
    if arguments.write:
        fit_verdict.write("sheet", calibrate(solved))


if __name__ == "__main__":
    main()
