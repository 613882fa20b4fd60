"""Time every path: each method, `complete`, the readers and writers, and a new process.

Each row stands beside a baseline, where one can be run, and beside a floor: the time to move the
row's bytes and do its least arithmetic at the rates measured here.
"""

import importlib.util
import json
import subprocess
import sys
import tempfile
import tracemalloc
from functools import cache, partial
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
from scipy.io import loadmat, savemat

import nncd_core as nncd
from common import parser, synthetic, table, timed

# Frames, points, and what is hidden.
SIZES = [
    (10, 10, ""), (300, 31, ""), (300, 31, "30%"), (1000, 31, ""), (10_000, 31, ""),
    (10, 28_887, ""), (99, 28_887, ""), (99, 28_887, "30%"),
    (100, 10_000, "short"), (100, 100_000, ""),
]  # fmt: skip
LARGE = [(100_000, 31, ""), (100, 1_000_000, "")]
LARGE += [(2000, 5000, hidden) for hidden in ("", "30%", "short")]


@cache
def rates():
    """Bytes and float64 operations a second."""
    block, square = np.ones(2**24), np.ones((1500, 1500))
    return 2 * block.nbytes / timed(block.copy, 5)[0], 2 * 1500**3 / timed(
        lambda: square @ square, 3
    )[0]


def floor(moved, operations=0.0):
    return moved / rates()[0] + operations / rates()[1]


def tracks_for(frames, points, hidden):
    sequence = synthetic(frames, points)
    tracks = sequence.with_missing(0.3).tracks if hidden == "30%" else sequence.tracks
    if hidden == "short":  # each track lives for a tenth of the sequence
        births = np.random.default_rng(0).integers(-frames // 20, frames - frames // 20, points)
        age = np.arange(frames)[:, None] - births
        tracks = np.where(((age >= 0) & (age < frames // 10))[..., None], tracks, np.nan)
    return tracks.astype(np.float32 if points >= 100_000 else float), sequence.points[
        :, :2000
    ].copy()


def peak_bytes(function):
    """Never under 33 MB, which each solve reserves and frees without touching it."""
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def solver_rows(sizes, methods, backend):
    for frames, points, hidden in sizes:
        (tracks, truth), baseline = tracks_for(frames, points, hidden), None
        if importlib.util.find_spec("torch") and tracks.size < 3e7:
            from torch_baseline import seconds

            baseline = seconds(
                tracks,
                min(8, points // 4) if points < 140 else 1,
                "cuda" if backend == "cupy" else "cpu",
            )
        # Read the tracks twice and write the points; and one Gram product of the smaller side.
        least = floor(3.5 * tracks.nbytes, tracks.size * min(2 * frames, points))
        for method in methods:
            solve = partial(nncd.solve, tracks, method=method, backend=backend)
            spent, result = timed(solve, 3 if tracks.size < 1e7 and frames < 2000 else 1)
            error, result = nncd.metrics.e3d(result.points[:, :2000], truth), None
            memory = (
                f"{peak_bytes(solve) / 1e6:.0f} / {tracks.nbytes / 1e6:.0f}"
                if method == "auto"
                else None
            )
            ratio = baseline and f"{baseline / spent:.0f}x"
            yield (
                f"{frames} x {points} {hidden}",
                method,
                spent,
                ratio,
                f"{spent / least:.0f}x",
                error,
                memory,
            )


def completion_rows(large, backend):
    rng = np.random.default_rng(0)
    for rows, columns in [(32, 512), (200, 2000), *[(2000, 20_000)] * large]:
        truth = rng.standard_normal((rows, min(10, rows // 8))) @ rng.standard_normal(
            (min(10, rows // 8), columns)
        )
        matrix, mask = rng.normal(truth, 0.1), rng.random(truth.shape) < 0.5
        svd = timed(partial(np.linalg.svd, matrix, full_matrices=False))[0]
        for method in ("auto", "unified")[: 1 + (rows < 2000)]:
            complete = partial(nncd.complete, matrix, mask, method=method, backend=backend)
            spent, done = timed(complete)
            error, done = np.linalg.norm(done.matrix - truth) / np.linalg.norm(truth), None
            least = floor(2 * matrix.nbytes, 20 * matrix.size)
            yield (
                f"{rows} x {columns}",
                method,
                spent,
                spent / svd,
                f"{spent / least:.0f}x",
                error,
                peak_bytes(complete) / matrix.nbytes,
            )


def track_files(folder, frames):
    """Each format's file, and the plain library call that reads its bytes."""
    tracks = np.round(synthetic(frames, 19).tracks + 500, 3)
    flat = pd.DataFrame(
        tracks.reshape(frames, -1), columns=[f"p{p}_{a}" for p in range(19) for a in "xy"]
    )
    flat.to_csv(folder / "wide.csv", index_label="frame")
    index = pd.MultiIndex.from_product([range(frames), range(19)], names=["frame", "point"])
    pd.DataFrame(tracks.reshape(-1, 2), index, ["x", "y"]).to_csv(folder / "long.csv")
    flat.columns = pd.MultiIndex.from_product(
        [["net"], range(19), ["x", "y"]], names=["scorer", "bodyparts", "coords"]
    )
    flat.to_csv(folder / "deeplabcut.csv")
    np.savetxt(folder / "matrix.txt", tracks.mT.reshape(-1, 19), "%.3f")
    np.savez(folder / "tracks.npz", tracks=tracks)
    savemat(folder / "tracks.mat", {"W": tracks.mT.reshape(-1, 19)})
    with h5py.File(folder / "sleap.h5", "w") as file:
        file["tracks"], file["node_names"] = tracks.T[None], [b"p%d" % p for p in range(19)]
    (folder / "openpose").mkdir()
    for frame, pose in enumerate(
        np.pad(tracks[:5000], [(0, 0), (0, 0), (0, 1)], constant_values=1)
    ):
        (folder / "openpose" / f"{frame}.json").write_text(
            json.dumps({"people": [{"pose_keypoints_2d": pose.ravel().tolist()}]})
        )
    return {
        "wide.csv": pd.read_csv,
        "long.csv": pd.read_csv,
        "deeplabcut.csv": partial(pd.read_csv, header=[0, 1, 2]),
        "matrix.txt": np.loadtxt,
        "tracks.npz": lambda path: np.load(path)["tracks"],
        "tracks.mat": loadmat,
        "sleap.h5": lambda path: h5py.File(path)["tracks"][()],
        "openpose": lambda path: [json.loads(file.read_bytes()) for file in path.iterdir()],
    }


def size_of(path):
    return sum(file.stat().st_size for file in (path.iterdir() if path.is_dir() else [path]))


def reader_rows(folder):
    for name, plain in track_files(folder, 100_000).items():
        spent, found = timed(partial(nncd.io.read_tracks, folder / name), 3)
        ratio = spent / timed(partial(plain, folder / name), 3)[0]
        yield name, len(found.tracks), spent, ratio, f"{spent / floor(size_of(folder / name)):.0f}x"


def writer_rows(folder):
    for size in [(1000, 31), (99, 28_887)]:
        result = nncd.solve(tracks := synthetic(*size).tracks)
        for suffix in [suffix for suffix in nncd.io.SUFFIXES if size[1] < 256 or suffix != ".c3d"]:
            path = folder / f"result{suffix}"
            spent = timed(
                partial(nncd.io.save, result, path, tracks=tracks, force=True),
                1 + 2 * (size[1] < 256),
            )[0]
            yield (
                "{} x {}".format(*size),
                suffix,
                spent,
                size_of(path) / 1e6,
                f"{spent / floor(size_of(path)):.0f}x",
            )


def process_rows(folder, backend):
    np.save(folder / "small.npy", synthetic(357, 41).tracks)
    np.save(folder / "dense.npy", synthetic(99, 28_887).tracks)
    np.save(folder / "holes.npy", synthetic(357, 41).with_missing(0.3).tracks.reshape(357, -1))
    commands = {
        f"python -c '{code}'": ["-c", code] for code in ("import numpy", "import numpy, nncd_core")
    }
    code = f"import nncd_core as n, numpy; n.solve(numpy.load('small.npy'), backend='{backend}')"
    commands["first solve() of 357 x 41"] = ["-c", code]
    lines = [f"solve small.npy -o r.npz --method {name}" for name in ("paper", "unified", "auto")]
    lines += ["view r.npz", "solve dense.npy -o d.npz", "solve dense.npy -o d.npz --view"]
    for line in ["--help", *lines, "complete holes.npy -o c.npy"]:
        extra = ["--force"] * (line != "--help") + ["--backend", backend] * line.startswith(
            ("solve", "complete")
        )
        commands[f"nncd {line}"] = ["-m", "nncd_core", *line.split(), *extra]
    for label, command in commands.items():
        run = partial(
            subprocess.run, [sys.executable, *command], cwd=folder, check=True, capture_output=True
        )
        yield f"`{label}`", timed(run, 3)[0]


def main(backend, large, parts):
    print(f"Floors assume {rates()[0] / 1e9:.0f} GB/s and {rates()[1] / 1e9:.0f} GFLOP/s.")
    for method in ("auto", "unified"):  # compiles the kernels
        nncd.solve(synthetic(100, 19).with_missing(0.1).tracks, method=method, backend=backend)
    header = [
        "frames x points",
        "method",
        "seconds",
        "over PyTorch",
        "above floor",
        "e3d",
        "peak / input MB",
    ]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        tables = {
            "solve": (header, solver_rows(SIZES, ("auto", "paper", "unified"), backend)),
            "solve-large": (header, solver_rows(LARGE * large, ("auto",), backend)),
            "complete": (
                ["matrix", "method", "seconds", "in SVDs", "above floor", "error", "peak / input"],
                completion_rows(large, backend),
            ),
            "read": (
                ["file", "frames", "seconds", "in plain reads", "above floor"],
                reader_rows(folder),
            ),
            "write": (
                ["frames x points", "format", "seconds", "MB", "above floor"],
                writer_rows(folder),
            ),
            "process": (["new process", "seconds"], process_rows(folder, backend)),
        }
        for part in parts or tables:
            table(part, *tables[part])


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument(
        "parts", nargs="*", help="solve, solve-large, complete, read, write, process"
    )
    options.add_argument(
        "--large", action="store_true", help="add the sizes that need 10 GB and minutes"
    )
    main(**vars(options.parse_args()))
