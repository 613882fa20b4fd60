"""Fit the verdict's calibration, and report it with each data set left out of the fit.

    python bench/fit_verdict.py DATA [--method dense|bones|published] [--write]

It solves the recorded footage, with and without intrinsics, and many cases filmed here. A result
is accurate below an e3d of 0.10, and wrong above both 0.15 and half the flat answer's.
"""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np

import footage
import nncd_core as nncd
from common import fitting_parser, in_parallel, kept, table
from nncd_core._methods.auto import kind_of
from nncd_core._verdict import judge
from nncd_core._verdict.reasons import flaw

ACCURATE, POOR = 0.10, 0.15
SCALES = np.array([0, 0.15, 0.3, 0.5, 0.7, 0.85, 1])  # of the depth, at which errors are measured
RECORDED_WEIGHT = 3.0  # real detectors err in ways that no filmed case does
RIDGE = 10.0
FLOORS = (1 / 32, 1 / 4, 1)  # that are tried for each measurement, as shares of its median
COMMON = "frames points width deformation stretch foreshortening"
OF_VIEW = "free_turn off_plane tumbling"
OF_RUN = "from_rival from_start from_outset from_halfway"
OF_SCENE = "slack pace noise relief perspective change"
MEASUREMENTS = {
    "auto": f"{COMMON} {OF_VIEW} {OF_RUN} {OF_SCENE}".split(),
    "dense": f"{COMMON} {OF_VIEW} {OF_RUN} {OF_SCENE}".split(),
    "bones": f"{COMMON} {OF_VIEW} turn slack from_rival from_start bones".split(),
    "published": f"{COMMON} turn withheld relief".split(),
}
LIMITS = {"auto": 0.1, "dense": 0.1, "bones": 0.08, "published": 0.09}
CEILINGS = {"relief": 0.3}  # a nearly flat answer is often wrong; more depth says no more
SKELETONS = ("people", "people", "people", "puppet", "flier", "labrador")
BRISK = ("fixed", "slow", "round", "orbit", "handheld", "photographs", "tumbling")
SHORTEST = 10  # frames
SURFACES = ("blob", "samba")  # which have up to 400 points of their own


class Solved(NamedTuple):
    data_set: str
    name: str
    recorded: bool
    evidence: dict
    errors: list  # at each of SCALES
    flat: float


def is_wrong(errors, flat):
    return errors > np.maximum(POOR, flat / 2)


def cases(data, count, seed, method):
    rng, paths = np.random.default_rng(seed), (*footage.PATHS, "tumbling")
    if method == "bones":
        for _ in range(count):
            yield footage.film(data, rng, BRISK, SKELETONS, exact=1, lens=0), False
        return
    if method == "dense":
        for _ in range(count // 2):
            yield footage.film_dense(data, rng, paths), False
            yield footage.film(data, rng, paths, SURFACES, shortest=SHORTEST, longest=150), False
        return
    for case in footage.recorded(data):
        yield from ((case, True), (case.uncalibrated(), True))
    for index in range(count):
        case = footage.film(data, rng, paths, shortest=SHORTEST)
        yield footage.slip(case, rng) if index % 25 == 0 and len(case.tracks) < 200 else case, False


def held_back(result, scale):
    """The points with their depths scaled, each along its ray."""
    depths = result.points[..., 2:] - result.centroids[:, None, 2:]
    if result.intrinsics is not None:
        return result.points * (1 + (scale - 1) * depths / result.points[..., 2:])
    k = 1 / (result.diagnostics.focal_length or np.inf)
    images = result.images - (result.diagnostics.principal_point or 0)
    return np.dstack([images * (1 + k * scale * depths), scale * depths])


def solve(case, recorded, method):
    if method != "published":
        options = case.options | {"refine": nncd.RefineOptions(hold_back=False, isometry=False)}
    else:
        options = case.uncalibrated().options | {"method": "paper"}
    result = nncd.solve(case.tracks, **options)
    errors = [case.error(held_back(result, scale)) for scale in SCALES]
    return Solved(
        case.data_set, case.name, recorded, result.diagnostics.evidence, errors, case.error()
    )


def regression(solved, errors, names, limit, ceilings=()):
    """Ridge regression of the log of the error on the logs of the measurements."""
    values = np.array([[own.evidence[name] for name in names] for own in solved])
    least, most = np.quantile(values, [0.005, 0.995], axis=0)
    most = np.minimum(most, [dict(ceilings).get(name, np.inf) for name in names])
    medians = np.array([np.median(column[column > 0]) for column in values.T])
    shares = np.where([own.recorded for own in solved], RECORDED_WEIGHT, 1)
    targets = np.log(errors + judge.OFFSET)

    def fit(floors):
        logs = np.log(values.clip(least, most) + floors)
        middle, mean = (np.average(a, axis=0, weights=shares) for a in (logs, targets))
        rows = (logs - middle) / logs.std(axis=0)
        normal = (rows.T * shares) @ rows + RIDGE * np.eye(len(names))
        weights = np.linalg.solve(normal, (rows.T * shares) @ (targets - mean))
        loss = shares @ (rows @ weights + mean - targets) ** 2
        return loss, mean - middle @ (weights / logs.std(axis=0)), weights / logs.std(axis=0)

    floors = medians / 4
    for index, median in enumerate(medians):
        trials = [np.where(np.arange(len(names)) == index, s * median, floors) for s in FLOORS]
        floors = min(trials, key=lambda trial: fit(trial)[0])
    _, intercept, weights = fit(floors)
    columns = np.transpose([weights, floors, least, most]).tolist()
    factors = {
        name: judge.Factor(*(float(f"{value:.4g}") for value in column))
        for name, column in zip(names, columns, strict=True)
    }
    return judge.Calibration(round(float(intercept), 4), factors, limit, lambda *_: "")


def judged(solved, calibration, method):
    """Each case's verdict, and its error once that has held it back."""
    verdicts = [judge.judge(own.evidence, calibration) for own in solved]
    scales = [1 if method == "published" else verdict.depth_scale for verdict in verdicts]
    return verdicts, np.array(
        [np.interp(s, SCALES, own.errors) for s, own in zip(scales, solved, strict=True)]
    )


def calibrate(solved, method):
    """Holding back changes the error that is to be predicted, so the fit is repeated."""
    solved = [own for own in solved if not flaw(own.evidence)]
    errors = np.array([own.errors[-1] for own in solved])
    for _ in range(3):
        calibration = regression(solved, errors, MEASUREMENTS[method], LIMITS[method], CEILINGS)
        errors = judged(solved, calibration, method)[1]
    return calibration


def report(solved, method):
    expected, reliable, errors = (
        np.zeros(len(solved)),
        np.zeros(len(solved), bool),
        np.zeros(len(solved)),
    )
    sets, recorded, flat = (
        np.array([getattr(own, n) for own in solved]) for n in ("data_set", "recorded", "flat")
    )
    for name in set(sets):
        calibration = calibrate([own for own in solved if own.data_set != name], method)
        verdicts, errors[sets == name] = judged(
            [own for own in solved if own.data_set == name], calibration, method
        )
        expected[sets == name], reliable[sets == name] = list(zip(*verdicts, strict=True))[:2]
    wrong, accurate = is_wrong(errors, flat), errors < ACCURATE

    def row(label, chosen):
        ratios = np.quantile(errors[chosen] / expected[chosen], [0.5, 0.95])
        return [
            label,
            chosen.sum(),
            f"{np.sum(chosen & reliable & wrong)} of {np.sum(chosen & reliable)}",
            f"{np.sum(chosen & reliable & accurate)} of {np.sum(chosen & accurate)}",
            np.sum(errors[chosen] > 1.2 * flat[chosen]),
            *(f"{ratio:.2f}" for ratio in ratios),
        ]

    header = [
        "left out",
        "cases",
        "wrong among reliable",
        "reliable among accurate",
        "over 1.2 flat",
    ]
    header += ["error / expected, median", "95th percentile"]
    kinds = {"recorded": recorded, "filmed": ~recorded}
    rows = [
        row(f"{name}, {kind}", chosen)
        for kind, among in kinds.items()
        for name in sorted(set(sets[among]))
        for chosen in [among & (sets == name)]
    ]
    table(
        f"verdict-{method}",
        header,
        rows + [row(f"all {kind}", among) for kind, among in kinds.items() if among.any()],
    )


def compare_holdings(solved, calibration):
    """What other ways of holding back would give."""
    flat, recorded = (np.array([getattr(own, n) for own in solved]) for n in ("flat", "recorded"))
    own, rows = calibration.holding, []
    changes = [
        {name: factor * value} for name, value in own._asdict().items() for factor in (0.8, 1.25)
    ]
    for change in ({}, {"least": 1.0}, *changes):
        errors = judged(solved, calibration._replace(holding=own._replace(**change)), "auto")[1]
        rows.append([", ".join(f"{n} {v:.2f}" for n, v in change.items()) or "none"])
        for ratios in ((errors / flat)[chosen] for chosen in (recorded, ~recorded)):
            rows[-1] += [f"{np.exp(np.log(ratios).mean()):.3f}", f"{np.mean(ratios > 1.2):.1%}"]
    header = ["change", "recorded: error / flat", "over 1.2", "filmed: error / flat", "over 1.2"]
    table("holding-back", header, rows)


def write(name, calibration):
    intercept, factors, limit, *_ = calibration
    factors = {key: factor._asdict() for key, factor in factors.items()}
    text = json.dumps({"intercept": intercept, "limit": limit, "factors": factors}, indent=1)
    (Path(judge.__file__).parent / "calibrations" / f"{name}.json").write_text(text + "\n")


def main():
    own = fitting_parser(__doc__, seed=2)
    own.add_argument("--method", choices=MEASUREMENTS, default="auto")
    own.add_argument("--cases", type=int, default=3000, help="how many to film")
    arguments = own.parse_args()
    method = arguments.method
    filmed = cases(arguments.data, arguments.cases, arguments.seed, method)
    calls = ((*case, method) for case in filmed)
    rows = kept(
        f"verdict-{method}", arguments.reuse, lambda: [*map(tuple, in_parallel(solve, calls))]
    )
    solved = [Solved(*row) for row in rows]
    solved = [own for own in solved if method == "published" or kind_of(own.evidence) == method]
    report(solved, method)
    if method == "auto":
        compare_holdings(solved, calibrate(solved, method))
    if arguments.write:
        write(method, calibrate(solved, method))


if __name__ == "__main__":
    main()
