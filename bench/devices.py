"""The same calls on the CPU and on the GPU, in milliseconds, and how far their results differ."""

from functools import partial

import cupy
import numpy as np

import nncd_core as nncd
import sheet_cases
from common import synthetic, table, timed
from nncd_core._backend import to_host

_SLOW = 0.4  # seconds; a call that takes longer is timed once, and others five times


def solving(tracks, **options):
    return tracks, lambda given, backend: nncd.solve(given, backend=backend, **options).points


def jobs():
    """Each has a name, an input, and a function of that and a backend."""
    figure, dense = synthetic(357, 41), synthetic(99, 28_887)
    yield "357 x 41", *solving(figure.tracks)
    yield "357 x 41, noisy, 20% missing", *solving(figure.with_noise(0.01).with_missing(0.2).tracks)
    yield "357 x 41, noisy, with a lens", *solving(figure.in_perspective().with_noise(0.01).tracks)
    yield "10,000 x 31", *solving(synthetic(10_000, 31).tracks)
    long = synthetic(10_000, 31).with_noise(0.01).with_missing(0.2)
    yield "10,000 x 31, noisy, 20% missing", *solving(long.tracks)
    yield "99 x 28887", *solving(dense.tracks)
    yield "99 x 28887, float32", *solving(dense.tracks.astype(np.float32))
    yield "99 x 28887, 30% missing", *solving(dense.with_missing(0.3).tracks)
    yield "100 x 300,000, float32", *solving(synthetic(100, 300_000).tracks.astype(np.float32))
    paper = sheet_cases.sheet(100, 1000)
    yield "A sheet, 100 x 1000", *solving(paper.tracks, intrinsics=paper.intrinsics)
    yield '357 x 41, "paper"', *solving(figure.tracks, method="paper")
    route = nncd.ShapeOptions(route="subspace")
    yield "the same, by the subspace route", *solving(figure.tracks, method="paper", shape=route)
    yield '99 x 28887, "paper"', *solving(dense.tracks, method="paper")
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(500, 10)) @ rng.normal(size=(10, 10_000))
    matrix += np.where(rng.random(matrix.shape) < 0.5, np.nan, rng.normal(0, 0.1, matrix.shape))
    yield "complete, 500 x 10,000", matrix, lambda given, b: nncd.complete(given, backend=b).matrix


def measured(call):
    def finished():
        result = call()
        cupy.cuda.get_current_stream().synchronize()
        return result

    finished()  # it may compile kernels
    seconds, result = timed(finished)
    seconds = seconds if seconds > _SLOW else timed(finished, 5)[0]
    return round(1e3 * seconds), to_host(result)


def rows():
    for name, given, call in jobs():
        ways = (given, "numpy"), (given, "cupy"), (cupy.asarray(given), "cupy")
        (on_cpu, wanted), (sent, found), (resident, _) = (measured(partial(call, *w)) for w in ways)
        difference = np.sqrt(np.nanmean((found - wanted) ** 2)) / np.nanstd(wanted)
        yield name, on_cpu, sent, resident, f"{difference:.0e}"


if __name__ == "__main__":
    header = ["call", "CPU", "GPU, NumPy arrays", "GPU, CuPy arrays", "RMS difference"]
    table(__doc__, header, rows())
