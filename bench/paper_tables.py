"""Our side of the experiments of "No Cones, No Duals", with method="paper"."""

import itertools
from functools import partial

import numpy as np

import nncd_core as nncd
from common import CMU, PUBLISHED, mocap, parser, plot, synthetic, table
from nncd_core.metrics import e3d, rotation_error


def main(data, backend):
    truth = {name: mocap(data, name) for name in PUBLISHED}
    solve_tracks = partial(nncd.solve, method="paper", backend=backend)

    def solve(name, tracks=None, **options):
        return solve_tracks(
            truth[name].tracks if tracks is None else tracks,
            **{"rank": PUBLISHED[name][0]} | options,
        )

    def error(name, tracks=None, **options):
        return e3d(solve(name, tracks, **options).points, truth[name].points)

    def turn_error(name, **options):
        return rotation_error(solve(name, **options).rotations, truth[name].rotations)

    solve("face")  # compiles the kernels
    results = {name: solve(name) for name in PUBLISHED}
    table(
        "Table 2: rotation error",
        ["sequence", "published", "ours"],
        ((n, PUBLISHED[n][2], turn_error(n)) for n in CMU),
    )
    table(
        "Table 3: e3d",
        ["sequence", "published", "ours"],
        ((n, PUBLISHED[n][1], error(n)) for n in PUBLISHED),
    )
    print(
        "\nThe data of Tables 4 to 6 and 8 to 11 is not to be had. The dense rows of Table 14 use "
        "our sheet generator at the same sizes."
    )
    dense = {
        f"sheet {f} x 28887": solve_tracks(synthetic(f, 28887).tracks, rank=1) for f in (10, 99)
    }
    times = {name: result.diagnostics.seconds for name, result in (results | dense).items()}
    rows = ((name, own["cameras"], own["shapes"], sum(own.values())) for name, own in times.items())
    table("Table 14: seconds", ["sequence", "rotation", "shape", "total"], rows)
    ranks = range(10, 14)
    table(
        "Table 15: e3d by K",
        ["sequence", *ranks],
        ((n, *(error(n, rank=k) for k in ranks)) for n in CMU),
    )
    caps = 0.9, 0.95, 0.99
    for preserved in range(3):
        rows = []
        for name, growth in itertools.product(CMU[:2], (1.02, 1.05, 1.1)):
            shapes = [
                nncd.ShapeOptions(preserved=preserved, rho_growth=growth, cap=cap) for cap in caps
            ]
            rows.append(
                (
                    name,
                    growth,
                    *(error(name, rotations=results[name].rotations, shape=s) for s in shapes),
                )
            )
        table(
            f"Table {16 + preserved}: e3d by cap, {preserved} modes preserved",
            ["sequence", "eta", *caps],
            rows,
        )
    rows = ((n, error(n), error(n, rotations=truth[n].rotations)) for n in CMU)
    table("Table 19: e3d", ["sequence", "our rotations", "true rotations"], rows)
    residuals = {
        n: np.linalg.matrix_norm(r.rotations @ r.rotations.mT - np.eye(2))
        for n, r in results.items()
    }
    table(
        "Orthonormality residuals",
        ["sequence", "mean", "largest"],
        ((n, r.mean(), r.max()) for n, r in residuals.items()),
    )
    losses = {
        "orthonormality": {"scale_weight": 0, "trace_weight": 0},
        "+ scale": {"trace_weight": 0},
        "+ trace": {},
    }
    rows = (
        (n, *(turn_error(n, camera=nncd.CameraOptions(**o)) for o in losses.values())) for n in CMU
    )
    table("Loss ablation: rotation error", ["sequence", *losses], rows)
    levels, sweeps = (0.0, 0.01, 0.02, 0.04, 0.08), {}
    for name in CMU:
        runs = [
            [error(name, truth[name].with_noise(level, seed).tracks) for level in levels]
            for seed in range(10)
        ]
        sweeps[name] = levels, np.mean(runs, axis=0)
    table(
        "Noise sweep: e3d, mean of 10",
        ["sequence", *levels],
        ((n, *errors) for n, (_, errors) in sweeps.items()),
    )
    plot("noise", {"Noise sweep": sweeps}, "noise / RMS radius", "e3d")
    table(
        "30% missing: e3d",
        ["sequence", "ours"],
        ((n, error(n, truth[n].with_missing(0.3).tracks)) for n in PUBLISHED),
    )


if __name__ == "__main__":
    main(**vars(parser(__doc__, data=True).parse_args()))
