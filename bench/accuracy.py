"""The default method's e3d on recorded footage and motion, beside the published method's."""

from collections import defaultdict

import numpy as np

import footage
import nncd_core as nncd
from common import PUBLISHED, mocap, parser, table
from nncd_core import datasets
from nncd_core.metrics import e3d, flat_error

PATHS = ("orbit", "handheld", "random", "fixed")
FAULTS = {
    "clean": lambda s: s,
    "30% missing": lambda s: s.with_missing(0.3),
    "a gap of 20%": lambda s: s.with_gaps(0.2),
    "2% noise": lambda s: s.with_noise(0.02),
    "3% outliers": lambda s: s.with_outliers(0.03),
    "perspective": lambda s: s.in_perspective(),
}


def recorded_rows(data, backend):
    """Each data set's mean errors, and how many of its clips are called reliable."""
    sets, focal_errors = defaultdict(list), []
    for case in footage.recorded(data):
        turns = case.data_set == "humaneva" and ("walking" in case.name or "jog" in case.name)
        cases = case, case.uncalibrated()
        results = [nncd.solve(case.tracks, backend=backend, **own.options) for own in cases]
        errors = case.error(), *(case.error(result.points) for result in results)
        sets[case.data_set + ", turning" * turns].append([*errors, results[1].reliable])
        if turns:
            found = results[1].diagnostics.focal_length or np.inf
            focal_errors.append(abs(found / case.options["intrinsics"][0, 0] - 1))
    print("Focal length of turning people, relative error:", np.sort(focal_errors).round(2))
    for name, rows in sorted(sets.items()):
        *errors, reliable = np.sum(rows, axis=0)
        yield name, len(rows), *(f"{error / len(rows):.3f}" for error in errors), int(reliable)


def main(data, backend):
    def cell(sequence, **options):
        result = nncd.solve(
            sequence.tracks, intrinsics=sequence.intrinsics, backend=backend, **options
        )
        return f"{e3d(result.points, sequence.points):.4f}{'' if result.reliable else ' ?'}"

    header = ["data set", "clips", "flat", "with intrinsics", "without", "reliable without"]
    table("Recorded footage", header, recorded_rows(data, backend))
    print("A question mark means reliable=False.")
    truth = {name: mocap(data, name) for name in PUBLISHED}
    rows = (
        (n, cell(s), cell(s, method="paper", rank=PUBLISHED[n][0]), PUBLISHED[n][1])
        for n, s in truth.items()
    )
    table("The eight benchmark sequences", ["sequence", "default", "paper", "published"], rows)
    rows = (
        (n, *(cell(spoil(truth[n])) for spoil in FAULTS.values()))
        for n in ("pickup", "walking", "face")
    )
    table("Spoiled tracks", ["sequence", *FAULTS], rows)

    def filmed(file):
        views = [datasets.film(np.load(file)["points"][:600].astype(float), path) for path in PATHS]
        return (
            file.stem,
            *map(cell, views),
            flat_error(views[-1].points),
            cell(views[0], method="paper"),
        )

    header = ["motion", *PATHS, "fixed, no depth", "orbit, paper"]
    table(
        "Skeletal motion, by camera path",
        header,
        map(filmed, sorted((data / "motion").glob("*.npz"))),
    )


if __name__ == "__main__":
    main(**vars(parser(__doc__, data=True).parse_args()))
