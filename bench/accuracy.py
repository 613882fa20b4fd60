"""The default method's e3d on recorded motion, beside the published method's."""

import numpy as np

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


def main(data, backend):
    def cell(sequence, **options):
        result = nncd.solve(
            sequence.tracks, intrinsics=sequence.intrinsics, backend=backend, **options
        )
        return f"{e3d(result.points, sequence.points):.4f}{'' if result.reliable else ' ?'}"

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
