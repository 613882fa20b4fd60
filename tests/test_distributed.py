"""Dask arrays, and many sequences at once."""

import os
from concurrent.futures import ThreadPoolExecutor

import dask.array as da
import numpy as np
import pytest
import zarr
from distributed import Client, LocalCluster

import nncd_core as nncd
from nncd_core._many import run_each
from nncd_core.cli._solving import _Job

SHEET = nncd.datasets.sheet(20, 3000).with_noise(0.001)
CLIPS = [nncd.datasets.figure(frames).tracks for frames in (50, 20, 30)]


@pytest.fixture(scope="module")
def client():
    settings = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with LocalCluster(**settings) as cluster, Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture
def threads():
    with ThreadPoolExecutor(2) as executor:
        yield executor


def distance(a, b):
    np.testing.assert_array_equal(np.isnan(a), np.isnan(b))
    return np.linalg.norm(np.nan_to_num(a - b)) / np.linalg.norm(np.nan_to_num(b))


@pytest.mark.parametrize("method", ["auto", "paper"])
@pytest.mark.parametrize("missing", [0.0, 0.3])
def test_a_dask_array_gives_the_same_answer_lazily(method, missing):
    tracks = SHEET.with_missing(missing).tracks
    if missing:
        tracks[:, 2500], tracks[4] = np.nan, np.nan
    matrix = tracks.mT.reshape(40, -1)
    lazy = nncd.solve(
        da.from_array(np.nan_to_num(matrix), (10, 700)), ~np.isnan(matrix), method=method
    )
    expected = nncd.solve(tracks, method=method)
    assert lazy.diagnostics.unsolved_points == expected.diagnostics.unsolved_points
    for name in ("points", "shapes", "S", "observed"):
        assert isinstance(getattr(lazy, name), da.Array)
        assert distance(1.0 * getattr(lazy, name).compute(), 1.0 * getattr(expected, name)) < 1e-3


def test_few_points_in_chunks():
    lazy = nncd.solve(da.from_array(CLIPS[0], (-1, 4, 2)))
    assert distance(lazy.on_host().points, nncd.solve(CLIPS[0]).points) < 1e-9


@pytest.mark.parametrize("dtype", [np.float32, int])
def test_a_masked_dask_array_keeps_its_mask(dtype):
    tracks = (10 * nncd.datasets.figure(80).tracks + [9600, 5400]).astype(dtype)
    lost = np.isnan(nncd.datasets.figure(80).with_gaps(0.1).tracks[..., 0])
    masked = np.ma.array(np.where(lost[..., None], 7, tracks), mask=np.dstack([lost, lost]))
    expected = nncd.solve(masked)
    for lazy in (
        nncd.solve(da.from_array(masked, (40, 7, 2))),
        nncd.solve(da.from_array(masked.transpose(0, 2, 1).reshape(160, 19), (40, 7))),
        nncd.solve(tracks, da.ma.masked_array(da.ones((80, 19), dtype=bool), lost)),
    ):
        np.testing.assert_array_equal(lazy.observed.compute(), ~lost)
        np.testing.assert_allclose(lazy.points.compute(), expected.points, atol=0.1)


@pytest.mark.parametrize("method", ["auto", "paper"])
@pytest.mark.parametrize(
    "chunks", [((30,), (0, 700, 0, 800, 0), (2,)), ((0, 30, 0), (0, 1500), (2, 0))]
)
def test_empty_dask_chunks(method, chunks):
    tracks = nncd.datasets.sheet(30, 1500).with_noise(0.001).tracks
    lazy = nncd.solve(da.from_array(tracks, chunks), np.ones((30, 1500), bool), method=method)
    expected = nncd.solve(tracks, method=method)
    assert nncd.metrics.e3d(lazy.points.compute(), expected.points) < 1e-3


def test_zarr_to_zarr_while_a_worker_is_lost(client, tmp_path):
    da.from_array(SHEET.with_missing(0.1).tracks, (-1, 400, 2)).to_zarr(tmp_path / "in.zarr")
    source, token = da.from_zarr(tmp_path / "in.zarr"), tmp_path / "token"

    def die_once(chunk, block_id):
        if block_id[1] == 4 and token.exists():
            token.unlink()
            os._exit(1)
        return chunk

    with client.as_current():
        token.touch()
        result = nncd.solve(source.map_blocks(die_once, meta=source._meta))
        assert not token.exists()
        token.touch()
        result.to_zarr(tmp_path / "out.zarr")
        assert not token.exists()
    group = zarr.open_group(tmp_path / "out.zarr", mode="r")
    assert distance(group["points"][:], nncd.solve(source.compute()).points) < 1e-3
    assert group.attrs["reliable"] == result.reliable
    with pytest.raises(nncd.InputError, match="exists"):
        result.to_zarr(tmp_path / "in.zarr")


def test_bad_values_in_any_chunk_surface():
    tracks = SHEET.tracks.copy()
    tracks[3, 2999, 0] = np.inf
    with pytest.raises(nncd.InputError, match="infinite"):
        nncd.solve(da.from_array(tracks, (-1, 500, 2)))


@pytest.mark.parametrize("kind", ["local", "threads", "dask", "dask executor"])
def test_solve_many_keeps_order_and_failures(kind, request):
    executor = {
        "local": lambda: None,
        "threads": lambda: request.getfixturevalue("threads"),
        "dask": lambda: request.getfixturevalue("client"),
        "dask executor": lambda: request.getfixturevalue("client").get_executor(),
    }[kind]()
    shares = []
    sequences = [CLIPS[0], np.zeros((4, 6, 2)), {"W": CLIPS[1], "rank": 2}, CLIPS[2], "absent.csv"]
    results = nncd.solve_many(
        sequences, executor=executor, progress=lambda _, share: shares.append(share), method="paper"
    )
    assert [type(results[i]) for i in (1, 4)] == [nncd.DegenerateInputError, nncd.InputError]
    assert results[2].diagnostics.rank == 2
    for index, clip in ((0, CLIPS[0]), (3, CLIPS[2])):
        np.testing.assert_allclose(
            results[index].points, nncd.solve(clip, method="paper").points, atol=1e-6
        )
    assert shares == [0.2, 0.4, 0.6, 0.8, 1.0]


def test_a_job_that_kills_its_worker_fails_alone():
    outcomes = dict(
        run_each(lambda item: os._exit(1) if item == 2 else item**2, range(12), workers=2)
    )
    assert isinstance(outcomes.pop(2), Exception)
    assert outcomes == {item: item**2 for item in range(12) if item != 2}


def test_command_line_on_a_scheduler(client, run):
    for index, clip in enumerate(CLIPS[:2]):
        np.save(f"{index}.npy", clip)
    options = "-o", "out", "-q", "--scheduler", client.scheduler.address
    assert run("solve", "0.npy", "1.npy", *options)[0] == 0
    assert nncd.io.load("out/1.nncd.npz").points.shape == (20, 19, 3)


def test_a_task_that_outlives_its_command_writes_nothing(client, tmp_path):
    np.save(tmp_path / "a.npy", CLIPS[1])
    job = _Job(tmp_path / "a.npy", {tmp_path / "a.npz": False}, {}, {}, {}, tmp_path / "gone")
    with pytest.raises(nncd.InputError, match="stopped"):
        client.submit(job.run).result()
    assert os.listdir(tmp_path) == ["a.npy"]


@pytest.mark.parametrize("one", ["walk.mat", {"W": None}, None])
def test_one_sequence_is_not_taken_for_many(one):
    with pytest.raises(nncd.InputError, match="must be a list"):
        nncd.solve_many(one)
