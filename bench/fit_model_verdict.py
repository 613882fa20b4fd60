"""Fit the verdicts that rest on a model, and report each with every species left out.

    python bench/fit_model_verdict.py DATA [--herds N] [--reuse] [--write]

It learns models from herds that are filmed here, well and badly, and from real detectors' clips.
Then it solves their own clips, new ones, live frames, and clips with their points mixed up.
"""

import operator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

import footage
import herds
import nncd_core as nncd
from common import fitting_parser, in_parallel, kept, table
from fit_verdict import (
    ACCURATE,
    SCALES,
    Solved,
    compare_holdings,
    held_back,
    is_wrong,
    regression,
    write,
)
from nncd_core import metrics
from nncd_core._learn.reasons import HOLDING
from nncd_core._verdict import judge
from nncd_core._verdict.reasons import flaw

SHARED = "model_error surprise ambiguity missing side_views relief tilt"
MEASUREMENTS = {
    "clips": "held_out withheld free_turn deformation stretch slack foreshortening width relief "
    "clips",
    "poses": "held_out recordings",
    "model_clip": f"{SHARED} rarity strain outliers deformation from_mean spin",
    "model_live": f"{SHARED} posterior from_search shortfall",
}
LIMITS = {"clips": 0.1, "poses": 0.11, "model_clip": 0.082, "model_live": 0.08}
KINDS = [*herds.RECORDED, "people", *herds.GENERATED]
AS_FOUND = nncd.RefineOptions(hold_back=False)


class Row(NamedTuple):
    species: str
    recorded: bool
    evidence: dict
    error: float
    flat: float
    model: int | None = None  # the index of the row of the model that solved it
    scaled: tuple = ()  # the errors at each of SCALES


def spoiled(case, rng):
    """The case as the model has never seen it: points mixed up, or another build."""
    count, known = case.truth.shape[1], np.ma.masked_invalid(case.truth)
    moved = (known - known.mean(axis=1, keepdims=True)).filled(np.nan)
    order, some = np.arange(count), rng.permutation(count)[: rng.integers(3, count + 1)]
    if rng.random() < 0.5:
        order[some] = np.roll(some, 1)
        return replace(case, tracks=case.tracks[:, order], truth=case.truth[:, order])
    truth = moved + rng.normal(0, rng.uniform(0.1, 0.5) * np.nanstd(moved), (count, 3))
    tracks = footage.detected(100 * np.nan_to_num(truth[..., :2]) / np.nanstd(moved), 0.01, 0, rng)
    return footage.Case(case.data_set, case.name, tracks, truth)


def first_frames(case, count):
    options = {k: v[:count] if k == "confidence" else v for k, v in case.options.items()}
    return replace(case, tracks=case.tracks[:count], truth=case.truth[:count], options=options)


def invented(model, case, rng):
    """A clip and its live frames with some points lost for long, and the error over all points."""
    frames, count, _ = case.tracks.shape
    tracks, lost = case.tracks.copy(), rng.permutation(count)[: rng.integers(1, count - 4)]
    tracks[rng.integers(frames) * (rng.random() < 0.4) :, lost] = np.nan
    if np.isfinite(tracks[-1, :, 0]).sum() < 5:
        return []
    result = nncd.solve(tracks, model=model, refine=AS_FOUND, **case.options)
    pose = model.live(case.options.get("intrinsics")).push(tracks)
    found = [
        ("model_clip", result.diagnostics.evidence, result.points, case.truth),
        ("model_live", pose.evidence[-1], pose.points[-1:], case.truth[-1:]),
    ]
    return [
        (
            name,
            Row(
                case.data_set,
                False,
                evidence,
                metrics.e3d(points, truth),
                metrics.flat_error(truth),
            ),
        )
        for name, evidence, points, truth in found
        if evidence
    ]


def try_model(model, own, new, recorded, rng):
    """The rows of one model, by the name of their verdict."""
    kind, species = "poses" if "poses" in model.evidence else "clips", new[0].data_set
    rows, errors = {"model_clip": [], "model_live": []}, []
    brief = [] if recorded else [first_frames(new[-1], rng.integers(1, 5))]
    cases = [*new, *own[:5], *brief, spoiled(new[0], rng)]
    for place, case in enumerate(cases):
        result = nncd.solve(case.tracks, model=model, refine=AS_FOUND, **case.options)
        errors.append(case.error(result.points))
        row = Row(species, recorded, result.diagnostics.evidence, errors[-1], case.error())
        scaled = tuple(case.error(held_back(result, scale)) for scale in SCALES)
        rows["model_clip"].append(row._replace(scaled=scaled))
        if place < 3 or case is cases[-1]:
            case = first_frames(case, 60)
            pose = herds.streamed(model, case)
            for frame in rng.permutation(len(case.tracks))[:6]:
                one = replace(case, tracks=case.tracks[[frame]], truth=case.truth[[frame]])
                if (
                    pose.evidence[frame]
                    and np.isfinite(one.tracks[..., 0] + one.truth[..., 0]).sum() > 5
                ):
                    error = one.error(pose.points[[frame]])
                    rows["model_live"].append(
                        Row(species, recorded, pose.evidence[frame], error, one.error())
                    )
    flat = np.mean([case.error() for case in new])
    row = Row(species, recorded, model.evidence, np.mean(errors[: len(new)]), flat)
    lacking = [] if recorded else invented(model, new[0], rng)
    return rows | {"models": [(kind, row)], "invented": lacking}


def try_filmed_herd(data, seed):
    rng = np.random.default_rng(seed)
    species, wanted = KINDS[seed[1] % len(KINDS)], int(rng.choice([2, 4, 8, 12, 20, 30, 40]))
    frames = int(rng.integers(20, 40 if species == "cheetah" else 70))
    worlds = herds.motions(data, species, frames, wanted + 6, rng)
    cases = herds.film(species, worlds, setup := herds.Setup.drawn(rng), rng)
    own, new = cases[:-6], cases[-6:]
    if setup.headings < 360 and rng.random() < 0.5:
        new = herds.film(species, worlds[-6:], replace(setup, headings=360), rng)
    model = nncd.learn(poses=worlds[:-6]) if rng.random() < 0.2 else herds.learned(own)
    return try_model(model, own, new, False, rng)


def try_few_poses(data, seed):
    """A model of one to three recordings, whose frames may all be alike."""
    rng, species = np.random.default_rng(seed), KINDS[seed[1] % len(KINDS)]
    frames = int(np.exp(rng.uniform(np.log(12), np.log(40 if species == "cheetah" else 200))))
    worlds = rng.permutation(herds.motions(data, species, frames, rng.choice([5, 5, 6, 7]), rng))
    if len(worlds) < 5:
        return {}
    new = herds.film(species, worlds[-4:, :40], herds.Setup.drawn(rng), rng)
    return try_model(nncd.learn(poses=worlds[:-4]), [], new, False, rng)


def try_real_herd(own, new, from_poses, seed):
    model = nncd.learn(poses=[case.truth for case in own]) if from_poses else herds.learned(own)
    return try_model(model, [] if from_poses else own, new, True, np.random.default_rng(seed))


def trials(data, count, seed):
    """Each is a function above, and its arguments."""
    yield from ((try_filmed_herd, data, (seed, index)) for index in range(count))
    yield from ((try_few_poses, data, (seed, count + index)) for index in range(count // 6))
    for cases in herds.real(data):
        cut = len(cases) - max(1, len(cases) // 3)
        for own, new in ((cases[:cut], cases[cut:]), (cases[-cut:], cases[:-cut])):
            yield from ((try_real_herd, own, new, from_poses, seed) for from_poses in (False, True))


def gather(data, count, seed):
    rows = {"models": [], "model_clip": [], "model_live": [], "invented": []}
    for found in in_parallel(operator.call, trials(data, count, seed)):
        for name in ("model_clip", "model_live"):
            rows[name] += [row._replace(model=len(rows["models"])) for row in found.get(name, ())]
        rows["invented"] += [
            (name, row._replace(model=len(rows["models"])))
            for name, row in found.get("invented", ())
        ]
        rows["models"] += found.get("models", ())
    return rows


def as_solved(rows):
    return [Solved(r.species, "", r.recorded, r.evidence, r.scaled, r.flat) for r in rows]


def fit(rows, name):
    errors = np.array([row.error for row in rows])
    return regression(as_solved(rows), errors, MEASUREMENTS[name].split(), LIMITS[name])


def model_errors(gathered, found):
    return [
        judge.judge(row.evidence, found[kind]).expected_error for kind, row in gathered["models"]
    ]


def calibrate(gathered, left_out=None):
    """Each calibration, and its rows. A clip's evidence has its model's error, by the same fit."""
    rows = {
        name: [row for kind, row in gathered["models"] if kind == name]
        for name in ("clips", "poses")
    }

    def fitted(name):
        return fit([r for r in rows[name] if r.species != left_out and not flaw(r.evidence)], name)

    found = {name: fitted(name) for name in rows}
    errors = model_errors(gathered, found)
    for name in ("model_clip", "model_live"):
        rows[name] = [
            r._replace(evidence=r.evidence | {"model_error": errors[r.model]})
            for r in gathered[name]
        ]
    return {name: fitted(name) for name in rows}, rows


def report(gathered):
    judged = {name: [] for name in MEASUREMENTS}
    for species in {row.species for row in gathered["model_clip"]}:
        found, rows = calibrate(gathered, species)
        for name, own in rows.items():
            for row in (row for row in own if row.species == species):
                verdict = judge.judge(row.evidence, found[name])
                judged[name].append(
                    (row.recorded, verdict.reliable, verdict.expected_error, row.error, row.flat)
                )
    lines = []
    for name, own in judged.items():
        for recorded in (False, True):
            _, reliable, expected, errors, flat = np.array([r for r in own if r[0] == recorded]).T
            reliable, wrong, accurate = reliable > 0, is_wrong(errors, flat), errors < ACCURATE
            lines.append(
                [
                    f"{name}, {'real' if recorded else 'filmed'}",
                    len(errors),
                    f"{np.sum(reliable & wrong)} of {reliable.sum()}",
                    f"{np.sum(reliable & accurate)} of {accurate.sum()}",
                    *(f"{ratio:.2f}" for ratio in np.quantile(errors / expected, [0.5, 0.95])),
                ]
            )
    header = ["verdict", "cases", "wrong among reliable", "reliable among accurate"]
    table("each species left out", [*header, "error / expected, median", "95th percentile"], lines)


def compare_invented(gathered, found):
    """No calibration was fitted on these cases."""
    errors, lines = model_errors(gathered, found), []
    for name in ("model_clip", "model_live"):
        rows = [
            row for kind, row in gathered["invented"] if kind == name and not flaw(row.evidence)
        ]
        seen = [
            found[name].expected_error(r.evidence | {"model_error": errors[r.model]}) for r in rows
        ]
        seen = np.hypot(seen, [row.evidence.get("guessed", 0) for row in rows])
        shares, actual, flat = np.transpose(
            [(r.evidence["invented"], r.error, r.flat) for r in rows]
        )
        for weight in (0, 0.1, 0.15, 0.2, 0.3):
            expected = np.vectorize(judge.with_invented)(seen, shares, weight)
            reliable = expected <= LIMITS[name]
            wrong = f"{np.sum(reliable & is_wrong(actual, flat))} of {reliable.sum()}"
            ratios = [np.median((actual / expected)[own]) for own in (shares < 0.3, shares >= 0.3)]
            lines.append([name, weight, wrong, *ratios])
    header = ["verdict", "INVENTED", "wrong among reliable", "error / expected, few lost", "many"]
    table("points that are lost for long", header, lines)


def main():
    own = fitting_parser(__doc__, seed=3)
    own.add_argument("--herds", type=int, default=720, help="how many to film")
    arguments = own.parse_args()
    gathered = kept(
        "verdict-models",
        arguments.reuse,
        lambda: gather(arguments.data, arguments.herds, arguments.seed),
    )
    report(gathered)
    found, rows = calibrate(gathered)
    compare_invented(gathered, found)
    compare_holdings(as_solved(rows["model_clip"]), found["model_clip"]._replace(holding=HOLDING))
    for name, calibration in found.items() if arguments.write else ():
        write(name, calibration)


if __name__ == "__main__":
    main()
