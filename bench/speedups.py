"""Speed on the benchmark sequences, beside PyTorch and beside a plain ADMM, in one run."""

from functools import partial
from statistics import geometric_mean

import nncd_core as nncd
from common import PUBLISHED, mocap, parser, synthetic, table, timed
from nncd_core.metrics import e3d
from torch_baseline import seconds


def against_pytorch(data, backend):
    dense = synthetic(99, 28_887)
    groups = {
        "eight MoCap sequences": [(mocap(data, n).tracks, row[0]) for n, row in PUBLISHED.items()],
        "sheet, 10 x 28887": [(synthetic(10, 28_887).tracks, 1)],
        "sheet, 99 x 28887": [(dense.tracks, 1)],
        "the same, 30% missing": [(dense.with_missing(0.3).tracks, 1)],
    }
    for name, problems in groups.items():
        times = [
            (
                seconds(tracks, rank, "cuda" if backend == "cupy" else "cpu"),
                timed(partial(nncd.solve, tracks, backend=backend), 5)[0],
                timed(partial(nncd.solve, tracks, backend=backend, method="paper", rank=rank), 5)[
                    0
                ],
            )
            for tracks, rank in problems
        ]
        baseline, *ours = map(geometric_mean, zip(*times, strict=True))
        yield name, baseline, *(f"{spent:.3f} ({baseline / spent:.0f}x)" for spent in ours)


def against_plain_admm(data, backend):
    """The plain one has a full SVD and no momentum, and runs longer until it is as good."""
    truth = mocap(data, "pickup")
    solve = partial(
        nncd.solve, truth.tracks, method="unified", rotations=truth.rotations, backend=backend
    )
    spent, result = timed(solve, 3)
    yield "default", spent, (target := e3d(result.points, truth.points))
    for iterations in (40, 80, 150, 300, 500, 1000, 2000):
        plain = nncd.AdmmOptions(route="svd", momentum=False, iterations=iterations)
        spent, result = timed(partial(solve, admm=plain))
        yield f"plain, {iterations} a level", spent, (error := e3d(result.points, truth.points))
        if error <= 1.02 * target:
            break


if __name__ == "__main__":
    arguments = vars(parser(__doc__, data=True).parse_args())
    table("Seconds", ["tracks", "PyTorch", "default", "paper"], against_pytorch(**arguments))
    table("Pickup with true rotations", ["ADMM", "seconds", "e3d"], against_plain_admm(**arguments))
