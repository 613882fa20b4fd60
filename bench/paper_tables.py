"""Our side of the experiments of "No Cones, No Duals", with method="paper".

Each sequence has its own K: the paper's where it gives one. The data of Tables 4 to 6 and 8 to 11
is not read; docs/benchmarks.md says where each data set is from.
"""

import itertools
import sys
from functools import cache, partial

import numpy as np

import nncd_core as nncd
from common import CMU, PUBLISHED, mocap, parser, plot, synthetic, table
from nncd_core.metrics import e3d, rotation_error


class Runs:
    """Solves the standard sequences, and reads each only once a table asks for it."""

    def __init__(self, data, backend):
        self.data, self.truth = data, cache(self._read)
        self.solve_tracks = partial(nncd.solve, method="paper", backend=backend)
        self.plain = cache(self.solve)

    def _read(self, name):
        try:
            return mocap(self.data, name)
        except FileNotFoundError as error:
            sys.exit(f"{error.filename} is missing; docs/benchmarks.md says where to get it")

    def solve(self, name, tracks=None, **options):
        tracks = self.truth(name).tracks if tracks is None else tracks
        return self.solve_tracks(tracks, **{"rank": PUBLISHED[name][0]} | options)

    def error(self, name, tracks=None, **options):
        return e3d(self.solve(name, tracks, **options).points, self.truth(name).points)

    def adam_error(self, name, **options):
        """The rotation error of Adam alone, without the steps that finish its descent."""
        truth = self.truth(name)
        tracks = (truth.tracks - truth.tracks.mean(axis=1, keepdims=True)).mT
        rotations = nncd.cameras.estimate_cameras(
            tracks, PUBLISHED[name][0], nncd.CameraOptions(**options), newton_steps=0
        )
        return rotation_error(rotations, truth.rotations)


def rotations(runs):
    def row(name):
        rank, _, published = PUBLISHED[name]
        ours = rotation_error(runs.plain(name).rotations, runs.truth(name).rotations)
        adam = (runs.adam_error(name, steps=steps) for steps in (3500, 50_000))
        errors = (f"{error:.4f} ({error / published - 1:+.0%})" for error in (ours, *adam))
        return name, rank, f"{published:.4f}", *errors

    header = ["sequence", "K", "published", "ours", "Adam, 3500 steps", "Adam, 50,000 steps"]
    table("Table 2: rotation error", header, map(row, CMU))


def shapes(runs):
    rows = ((name, rank, e, runs.error(name)) for name, (rank, e, _) in PUBLISHED.items())
    table("Table 3: e3d", ["sequence", "K", "published", "ours"], rows)


def seconds(runs):
    runs.solve("face")  # compiles the kernels
    results = {name: runs.solve(name) for name in PUBLISHED} | {
        f"sheet {f} x 28887": runs.solve_tracks(synthetic(f, 28887).tracks, rank=1)
        for f in (10, 99)
    }
    times = {name: result.diagnostics.seconds for name, result in results.items()}
    rows = ((name, own["cameras"], own["shapes"], sum(own.values())) for name, own in times.items())
    table("Table 14: seconds", ["sequence", "rotation", "shape", "total"], rows)
    print("\nThe dense rows use our sheet generator, at the sizes of the paper's faces.")


def ranks(runs):
    tried = range(10, 14)
    rows = ((name, *(runs.error(name, rank=k) for k in tried)) for name in CMU)
    table("Table 15: e3d by K", ["sequence", *tried], rows)


def safeguards(runs, preserved):
    caps = 0.9, 0.95, 0.99

    def error(name, growth, cap):
        options = nncd.ShapeOptions(preserved=preserved, rho_growth=growth, cap=cap)
        return runs.error(name, rotations=runs.plain(name).rotations, shape=options)

    rows = (
        (name, growth, *(error(name, growth, cap) for cap in caps))
        for name, growth in itertools.product(CMU[:2], (1.02, 1.05, 1.1))
    )
    title = f"Table {16 + preserved}: e3d by cap, {preserved} modes preserved"
    table(title, ["sequence", "eta", *caps], rows)


def true_rotations(runs):
    rows = ((n, runs.error(n), runs.error(n, rotations=runs.truth(n).rotations)) for n in CMU)
    table("Table 19: e3d", ["sequence", "our rotations", "true rotations"], rows)


def residuals(runs):
    def row(name):
        cameras = runs.plain(name).rotations
        misses = np.linalg.matrix_norm(cameras @ cameras.mT - np.eye(2))
        return name, misses.mean(), misses.max()

    table("Orthonormality residuals", ["sequence", "mean", "largest"], map(row, PUBLISHED))


def losses(runs):
    weights = {
        "orthonormality": {"scale_weight": 0, "trace_weight": 0},
        "+ scale": {"trace_weight": 0},
        "+ trace": {},
    }
    rows = ((name, *(runs.adam_error(name, **own) for own in weights.values())) for name in CMU)
    table("Loss ablation: rotation error of Adam alone", ["sequence", *weights], rows)


def noise(runs):
    levels = 0.0, 0.01, 0.02, 0.04, 0.08

    def error(name, level):
        noisy = (runs.truth(name).with_noise(level, seed).tracks for seed in range(10))
        return np.mean([runs.error(name, tracks) for tracks in noisy])

    sweeps = {name: (levels, [error(name, level) for level in levels]) for name in CMU}
    rows = ((name, *errors) for name, (_, errors) in sweeps.items())
    table("Noise sweep: e3d, mean of 10", ["sequence", *levels], rows)
    plot("noise", {"Noise sweep": sweeps}, "noise / RMS radius", "e3d")


def missing(runs):
    rows = ((n, runs.error(n, runs.truth(n).with_missing(0.3).tracks)) for n in PUBLISHED)
    table("30% missing: e3d", ["sequence", "ours"], rows)


TABLES = {
    "2": rotations,
    "3": shapes,
    "14": seconds,
    "15": ranks,
    **{str(16 + modes): partial(safeguards, preserved=modes) for modes in range(3)},
    "19": true_rotations,
    "residuals": residuals,
    "losses": losses,
    "noise": noise,
    "missing": missing,
}

if __name__ == "__main__":
    own = parser(__doc__, data=True)
    own.add_argument("--table", nargs="+", choices=TABLES, default=TABLES, help="default: all")
    arguments = own.parse_args()
    shared = Runs(arguments.data, arguments.backend)
    for choice in arguments.table:
        TABLES[choice](shared)
