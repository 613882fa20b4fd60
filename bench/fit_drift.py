"""Fit the verdict on short-lived tracks, and report it with each subject left out of the fit.

    python bench/fit_drift.py DATA [--write]

Every point counts in every frame, also far from its track's life. "Accurate" and "wrong" are as in
fit_verdict.py.
"""

from dataclasses import replace

import numpy as np

import nncd_core as nncd
import sheet_cases
from common import fitting_parser, in_parallel, kept, table
from fit_verdict import (
    ACCURATE,
    SCALES,
    Solved,
    held_back,
    is_wrong,
    regression,
    write,
)
from nncd_core import datasets
from nncd_core._methods.auto import kind_of
from nncd_core._verdict import judge
from nncd_core._verdict.reasons import by_motion, flaw
from nncd_core.metrics import e3d, flat_error

MEASUREMENTS = ("anchor_misfit", "loosest", "window_depth", "turn", "free_turn", "noise")
LIMIT = 0.07  # errors scatter more here than usual, so a higher one lets over 3% be wrong
PLAIN = nncd.RefineOptions(hold_back=False, isometry=False)


def material(rng):
    return rng.uniform(-1, 1, (rng.integers(400, 1200), 2))


def slowed(points, frames, longest, rng):
    """A stretch of up to `longest` of a motion's frames, drawn out to so many."""
    span = rng.uniform(0.04, 1) * longest
    times = rng.uniform(0, len(points) - 1 - span) + np.linspace(0, span, frames)
    first, share = times.astype(int), (times % 1)[:, None, None]
    return (1 - share) * points[first] + share * points[first + 1]


def paper(data, frames, rng):
    times = np.linspace(0, rng.uniform(0.02, 1), frames)
    return sheet_cases.paper(material(rng), times, rng, bend=rng.uniform(0.3, 1))


def head(data, frames, rng):
    times = np.linspace(0, 1, frames)
    return sheet_cases.head(material(rng), times, 0 * times, 0 * times, rng.uniform(0, 0.3))


def figure(data, frames, rng):
    own = datasets.figure(30, "fixed", rng.integers(2**31), extra=int(rng.integers(300, 900)))
    return slowed(own.points, frames, 8, rng)


def surface(data, frames, rng):
    """One of those that were recorded with hundreds of points."""
    name = rng.choice(["table_mat", "flag", "kinect_paper"])
    points = np.load(data / "surfaces" / f"{name}.npz")["points"].astype(float)
    return slowed(points[:, np.isfinite(points).all(axis=(0, 2))], frames, len(points) / 4, rng)


def paused(truth, rng):
    """Everything stands still for up to half the frames, which may outlast the tracks."""
    frames = np.arange(len(truth.points))
    start, length = rng.uniform([0.1, 0.05], [0.5, 0.5]) * len(frames)
    frames = (frames - np.clip(frames - start, 0, length)).astype(int)
    return datasets.Sequence(truth.tracks[frames], truth.points[frames], truth.rotations[frames])


def cut_short(truth, rng):
    """Tracks that end at random, or all at once, or on the subject's far side."""
    life, kind = max(8, rng.uniform(0.08, 0.3) * len(truth.tracks)), rng.random()
    if kind < 0.6:
        return sheet_cases.short_lived(truth.tracks, life, rng)
    if kind < 0.8:
        return sheet_cases.in_batches(truth.tracks, int(life), rng.integers(2, 9), rng)
    depths = truth.points[..., 2:]
    far = depths > np.quantile(depths, rng.uniform(0.35, 0.6), axis=1, keepdims=True)
    return np.where(far, np.nan, truth.tracks)


def cases(data, count, rng):
    for _ in range(count):
        for subject in (paper, head, figure, surface):
            world = subject(data, rng.integers(40, 160), rng)
            truth = datasets.film(world, rng.choice(["orbit", "handheld"]), rng.integers(2**31))
            if rng.random() < 1 / 5:
                truth = paused(truth, rng)
            if rng.random() < 1 / 3:
                truth = truth.in_perspective(sheet_cases.log_uniform(rng, 4, 30))
            elif rng.random() < 1 / 4:
                zooms = np.geomspace(1, sheet_cases.log_uniform(rng, 0.7, 1.4), len(world))
                truth = replace(truth, tracks=truth.tracks * zooms[:, None, None])
            truth = truth.with_noise(10 ** rng.uniform(-3.3, -2), rng.integers(2**31))
            if rng.random() < 1 / 4:
                truth = truth.with_outliers(rng.uniform(0, 0.03), rng.integers(2**31))
            yield subject.__name__, replace(truth, tracks=cut_short(truth, rng))


def solve(name, truth):
    result = nncd.solve(truth.tracks, refine=PLAIN)
    errors = [e3d(held_back(result, scale), truth.points) for scale in SCALES]
    return name, "", False, result.diagnostics.evidence, errors, flat_error(truth.points)


def calibrate(solved):
    solved = [own for own in solved if not flaw(own.evidence)]
    errors = np.array([own.errors[-1] for own in solved])
    return regression(solved, errors, MEASUREMENTS, LIMIT)


def row(label, solved, drifts):
    """For the cases, each judged with its own calibration of drift."""
    verdicts = [
        judge.judge(
            own.evidence, judge.calibration(kind_of(own.evidence), by_motion), drifts[own.data_set]
        )
        for own in solved
    ]
    expected, reliable = np.array([verdict[:2] for verdict in verdicts]).T
    pairs = zip(verdicts, solved, strict=True)
    errors = np.array([np.interp(v.depth_scale, SCALES, own.errors) for v, own in pairs])
    flat = np.array([own.flat for own in solved])
    return (
        label,
        len(solved),
        f"{reliable @ is_wrong(errors, flat):.0f} of {reliable.sum():.0f}",
        f"{reliable @ (errors < ACCURATE):.0f} of {np.sum(errors < ACCURATE)}",
        np.sum(errors > 1.2 * flat),
        *(f"{ratio:.2f}" for ratio in np.quantile(errors / expected, [0.5, 0.95])),
    )


def main():
    parser = fitting_parser(__doc__, seed=31)
    parser.add_argument("--cases", type=int, default=150, help="how many of each subject")
    arguments = parser.parse_args()
    filmed = cases(arguments.data, arguments.cases, np.random.default_rng(arguments.seed))
    rows = kept("verdict-drift", arguments.reuse, lambda: in_parallel(solve, filmed))
    solved = [own for own in map(Solved._make, rows) if "window_depth" in own.evidence]
    names = sorted({own.data_set for own in solved})
    drifts = {name: calibrate([own for own in solved if own.data_set != name]) for name in names}
    rows = [row(name, [own for own in solved if own.data_set == name], drifts) for name in names]
    silent = dict.fromkeys(names, calibrate(solved)._replace(intercept=-np.inf))
    rows += [row("all", solved, drifts), row("all, by the usual verdict alone", solved, silent)]
    header = [
        "left out",
        "cases",
        "wrong among reliable",
        "reliable among accurate",
        "over 1.2 flat",
    ]
    table("verdict-drift", [*header, "error / expected, median", "95th percentile"], rows)
    if arguments.write:
        write("short_lived", calibrate(solved))


if __name__ == "__main__":
    main()
