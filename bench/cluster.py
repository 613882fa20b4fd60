"""A large sequence from Zarr to Zarr, and many clips, on two local workers of 1 GB each."""

import os
import tempfile
from functools import partial

import dask.array as da
import zarr
from distributed import Client, LocalCluster

import nncd_core as nncd
from common import parser, synthetic, table, timed
from nncd_core._many import MALLOC_ENV
from nncd_kernels.threads import limited

FRAMES, CHUNK = 100, 50_000


def peak_memory():
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def large_sequence(client, gigabytes, folder, backend):
    tile = synthetic(FRAMES, CHUNK)
    count = round(gigabytes * 1e9 / (8 * FRAMES * CHUNK))
    store = zarr.create_array(
        f"{folder}/in.zarr",
        shape=(FRAMES, count * CHUNK, 2),
        chunks=(FRAMES, CHUNK, 2),
        dtype="f4",
        compressors=None,
    )
    for index in range(count):
        store[:, index * CHUNK : (index + 1) * CHUNK] = tile.with_noise(1e-3, index).tracks
    yield (
        "solve, seconds",
        (solved := timed(partial(nncd.solve, da.from_zarr(store), backend=backend)))[0],
    )
    yield "to_zarr, seconds", timed(partial(solved[1].to_zarr, f"{folder}/out.zarr"))[0]
    yield (
        "e3d of the last chunk",
        nncd.metrics.e3d(zarr.open_array(f"{folder}/out.zarr/points")[:, -CHUNK:], tile.points),
    )
    yield "largest worker's peak, GB", max(client.run(peak_memory).values())


def many_clips(client, backend):
    clips = [nncd.datasets.figure(300, seed=seed, extra=12).tracks for seed in range(100)]
    with limited(1):
        nncd.solve(clips[0])
        alone = timed(lambda: [nncd.solve(clip, backend=backend) for clip in clips])[0]
    yield "100 clips on one thread, seconds", alone
    nncd.solve_many(clips[:8], executor=client, backend=backend)
    for name, executor in (("two Dask workers", client), ("a local pool, with its start", None)):
        yield (
            f"throughput on {name}",
            alone / timed(partial(nncd.solve_many, clips, executor=executor, backend=backend))[0],
        )


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument(
        "--gigabytes",
        type=float,
        default=4.0,
        help="the input's size; the disk needs 3.5 times this",
    )
    arguments = options.parse_args()
    workers = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": "1GB", "host": "127.0.0.1"}
    os.environ.update(MALLOC_ENV)  # as docs/clusters.md advises
    with LocalCluster(**workers, dashboard_address=None) as cluster, Client(cluster) as client:
        table("Many clips", ["", "measured"], many_clips(client, arguments.backend))
        with tempfile.TemporaryDirectory() as folder:
            table(
                "One large sequence",
                ["", "measured"],
                large_sequence(client, arguments.gigabytes, folder, arguments.backend),
            )
