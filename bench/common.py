"""What the benchmark scripts share."""

import argparse
import pickle
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

from nncd_core import datasets
from nncd_kernels.threads import limited

OUT = Path(__file__).parent / "out"

# "No Cones, No Duals", Tables 2 and 3: K, e3d and rotation error. It gives no K for the last four.
PUBLISHED = {
    "drink": (11, 0.0166, 0.0060),
    "pickup": (12, 0.0267, 0.1082),
    "yoga": (11, 0.0148, 0.0996),
    "stretch": (13, 0.0128, 0.0647),
    "dance": (4, 0.1218, None),
    "face": (7, 0.0179, None),
    "walking": (8, 0.0592, None),
    "shark": (3, 0.0540, None),
}
CMU = tuple(PUBLISHED)[:4]
DATA_HELP = "the folder that docs/benchmarks.md describes"


def parser(description, data=False, backend=True):
    own = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawTextHelpFormatter
    )
    if backend:
        own.add_argument("--backend", choices=("numpy", "cupy"), default="numpy")
    if data:
        own.add_argument("data", type=Path, help=DATA_HELP)
    return own


def fitting_parser(description, seed, data=True):
    """For a script that fits a verdict. Its solves run on the CPU, and are `kept`."""
    own = parser(description, data, backend=False)
    own.add_argument("--seed", type=int, default=seed)
    own.add_argument("--reuse", action="store_true", help="take the last run's solves")
    own.add_argument("--write", action="store_true", help="replace the library's calibration")
    return own


def _on_one_core(function, arguments):
    with limited(1):
        return function(*arguments)


def in_parallel(function, calls):
    """`function` of each tuple of arguments, in a process on each core."""
    with ProcessPoolExecutor() as pool:
        return [*pool.map(partial(_on_one_core, function), calls, buffersize=64)]


def kept(name, reuse, solve):
    """What `solve()` returns, which is saved under this name; with `reuse`, what was saved."""
    path = OUT / f"{name}.pickle"
    if not reuse:
        OUT.mkdir(exist_ok=True)
        path.write_bytes(pickle.dumps(solve()))
    return pickle.loads(path.read_bytes())


def mocap(data, name):
    with np.load(data / "mocap" / f"{name}.npz") as file:
        points = file["points"].astype(float)
        return datasets.Sequence(points[..., :2].copy(), points, file.get("rotations"))


def synthetic(frames, points):
    """Keypoints on a figure, or a dense sheet."""
    if 19 <= points <= 140:
        return datasets.figure(frames, extra=points - 19)
    return datasets.sheet(frames, points).with_noise(1e-3)


def timed(function, repeats=1):
    """The median time of some calls, and the last one's result."""
    times = []
    for _ in range(repeats):
        start, result = time.perf_counter(), None
        result = function()
        times.append(time.perf_counter() - start)
    return float(np.median(times)), result


def table(title, header, rows):
    """Print a Markdown table, each row as it comes."""
    print(f"\n## {title}\n\n| {' | '.join(map(str, header))} |\n|{'---|' * len(header)}")
    for row in rows:
        cells = ("" if c is None else f"{c:.3g}" if isinstance(c, float) else str(c) for c in row)
        print(f"| {' | '.join(cells)} |", flush=True)


def plot(name, panels, x_label, y_label):
    """Save a row of panels, each a dict of named (x, y) curves."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(4.2 * len(panels), 3.6), layout="constrained")
    for axes, (title, curves) in zip(
        figure.subplots(1, len(panels), squeeze=False)[0], panels.items(), strict=True
    ):
        for label, (x, y) in curves.items():
            axes.semilogy(x, y, ".-", label=label)
        axes.set(title=title, xlabel=x_label, ylabel=y_label)
    axes.legend()
    OUT.mkdir(exist_ok=True)
    figure.savefig(OUT / f"{name}.png", dpi=110)
    print(f"\nwrote {OUT.name}/{name}.png")
