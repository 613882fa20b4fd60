"""What `solve` promises whatever the method."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import nncd_core as nncd
from nncd_core import datasets, metrics
from nncd_core._backend import Backend, backend_of, gpu_problem, to_host
from nncd_core._prepare.source import drawn

METHODS = ["auto", "paper", "unified"]
SMALL = datasets.figure(40)
QUICK = {
    "auto": {
        "camera": nncd.CameraOptions(steps=20),
        "shape": nncd.ShapeOptions(layers=10, route="gram"),
        "refine": nncd.RefineOptions(rounds=12),
    },
    "paper": {
        "camera": nncd.CameraOptions(steps=20),
        "shape": nncd.ShapeOptions(layers=10, route="gram"),
    },
    "unified": {
        "camera": nncd.CameraOptions(steps=20),
        "admm": nncd.AdmmOptions(iterations=5, final_iterations=5),
    },
}


def short_lived():
    sheet = datasets.sheet(24, 300)
    since = np.arange(24)[:, None] - np.random.default_rng(0).integers(-4, 20, 300)
    return np.where(((since >= 0) & (since < 8))[..., None], sheet.tracks, np.nan)


def with_lost_point_and_frame(tracks):
    tracks = tracks.copy()
    tracks[5], tracks[:, 3] = np.nan, np.nan
    return tracks


LENS, DENSE = SMALL.in_perspective(), datasets.sheet(10, 200)
SCENES = {
    "paper": ("paper", with_lost_point_and_frame(SMALL.with_missing(0.1).tracks), {}),
    "unified": ("unified", SMALL.tracks, {}),
    "dense paper": ("paper", DENSE.tracks, {"rotations": DENSE.rotations}),
    "bones": ("auto", datasets.figure(90, "random").with_missing(0.02).tracks, {}),
    "outliers": ("auto", SMALL.with_outliers(0.02).tracks, {"edges": SMALL.edges}),
    "lens": ("auto", LENS.tracks, {"intrinsics": LENS.intrinsics}),
    "unknown lens": ("auto", SMALL.in_perspective(3).with_noise(0.01).tracks, {}),
    "sampled": ("auto", datasets.sheet(8, 1100).tracks, {}),
    "dense": (
        "auto",
        with_lost_point_and_frame(DENSE.with_missing(0.1).with_outliers(0.01).tracks),
        {},
    ),
    "dense lens": ("auto", DENSE.in_perspective().tracks, {"intrinsics": LENS.intrinsics}),
    "short-lived": ("auto", short_lived(), {}),
}


@pytest.mark.parametrize("scene", SCENES)
def test_every_backend_agrees_with_numpy(put_elsewhere, scene):
    method, tracks, options = SCENES[scene]
    given, options = put_elsewhere(tracks), options | QUICK[method]
    result, expected = (nncd.solve(w, method=method, **options) for w in (given, tracks))
    for name in ("points", "shapes", "rotations", "S", "R", "observed", "outliers"):
        assert backend_of(getattr(result, name)) == backend_of(given)
    assert metrics.camera_error(result.points, expected.points) < 0.02
    np.testing.assert_array_equal(to_host(result.observed), expected.observed)


@pytest.mark.gpu
@pytest.mark.parametrize("method", METHODS)
def test_cupy_backend_returns_numpy_for_numpy(figure, method):
    result = nncd.solve(figure.tracks, backend="cupy", method=method)
    assert (result.backend, type(result.points)) == ("cupy", np.ndarray)
    assert metrics.camera_error(result.points, figure.points) < 0.45 * metrics.flat_error(
        figure.points
    )


@pytest.mark.skipif(gpu_problem() is None, reason="there is a GPU")
def test_cupy_falls_back_and_says_why():
    with pytest.warns(nncd.BackendFallbackWarning, match="CuPy|CUDA"):
        assert nncd.solve(SMALL.tracks, backend="cupy").backend == "numpy"


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("sequence", [SMALL, DENSE], ids=["keypoints", "dense"])
def test_layouts_and_masks_are_equivalent(method, sequence):
    tracks = sequence.with_missing(0.1).tracks
    seen, matrix = ~np.isnan(tracks[..., 0]), tracks.mT.reshape(-1, tracks.shape[1])
    expected = nncd.solve(tracks, method=method, **QUICK[method])
    for arguments in [
        (matrix,),
        (np.nan_to_num(matrix, nan=np.inf), ~np.isnan(matrix)),
        (np.nan_to_num(tracks, nan=1e300), seen.astype(int)),
        (np.ma.masked_array(np.nan_to_num(tracks), np.isnan(tracks)),),
        (tracks.tolist(),),
    ]:
        result = nncd.solve(*arguments, method=method, **QUICK[method])
        np.testing.assert_array_equal(result.points, expected.points)
        np.testing.assert_array_equal(result.observed, seen)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_units_and_travel_carry_through(method, unit, rng):
    travel = np.pad(rng.normal(0, 500, (40, 1, 2)), [(0, 0), (0, 0), (0, 1)])
    plain, moved = (
        nncd.solve(w, method=method)
        for w in (SMALL.tracks, unit * (SMALL.tracks + travel[..., :2]))
    )
    # The default tries a lens before it finds none, and travel bears on what that would do.
    close = (0.03 if method == "auto" else 0.01) * SMALL.radius
    np.testing.assert_allclose(moved.points / unit - travel, plain.points, atol=close)


@pytest.mark.parametrize("sequence", [SMALL, DENSE], ids=["keypoints", "dense"])
def test_the_arrays_fit_together(sequence):
    result = nncd.solve(sequence.tracks + 300)
    (frames, points, _), close = result.points.shape, {"atol": 1e-6 * sequence.radius}
    np.testing.assert_allclose(result.shapes.mean(axis=1), 0, **close)
    np.testing.assert_allclose(result.rotations[0], np.eye(2, 3), atol=1e-9)
    image = result.R.reshape(frames, 2, 3) @ result.S.reshape(frames, 3, points)
    np.testing.assert_allclose(
        image.mT + result.centroids[:, None, :2], result.points[..., :2], **close
    )
    assert metrics.reprojection_error(result.points, sequence.tracks + 300) == pytest.approx(
        result.diagnostics.reprojection_error, abs=1e-6
    )
    assert np.sum(result.points[..., 2] ** 3) > 0
    other = result.mirrored()
    np.testing.assert_array_equal(other.points, result.points * [1, 1, -1])
    np.testing.assert_allclose(other.shapes, result.shapes * [1, 1, -1], **close)


def test_names_may_be_an_array(figure):
    names = np.array([f"joint {index}" for index in range(figure.tracks.shape[1])])
    assert nncd.solve(nncd.Tracks(figure.tracks, names=names)).names == tuple(names.tolist())


@pytest.mark.parametrize(
    ("given", "asked", "expected"),
    [
        ("f4", None, "f4"),
        ("i4", None, "f8"),
        ("f2", None, "f8"),
        (">f8", None, "f8"),
        ("f8", np.float32, "f4"),
    ],
)
def test_dtypes(given, asked, expected):
    result = nncd.solve((10 * SMALL.tracks).astype(given), dtype=asked)
    assert result.points.dtype == result.rotations.dtype == result.depth_std.dtype == expected


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("sequence", [SMALL, datasets.sheet(20, 1500)], ids=["keypoints", "dense"])
def test_too_little_data_is_nan_and_listed(method, sequence):
    tracks = sequence.tracks.copy()
    tracks[2, 2:], tracks[9], tracks[1:, 4] = np.nan, 5.0, np.nan
    result = nncd.solve(tracks, method=method)
    assert (result.diagnostics.unsolved_frames, result.diagnostics.unsolved_points) == (
        (2, 9),
        (4,),
    )
    expected = np.zeros(tracks.shape[:2], bool)
    expected[[2, 9]], expected[:, 4] = True, True
    np.testing.assert_array_equal(np.isnan(result.points).any(axis=2), expected)
    assert metrics.e3d(result.points, sequence.points) < 0.7 * metrics.flat_error(sequence.points)


def test_a_gap_outside_the_sample_is_still_filled():
    sheet = datasets.sheet(12, 9000)
    gap, wild = np.setdiff1d(np.arange(9000), drawn(9000, 1024))[[0, -1]]
    for point, value in ((gap, np.nan), (wild, 300.0)):
        tracks = sheet.tracks.copy()
        tracks[3, point] = value
        result = nncd.solve(tracks)
        np.testing.assert_allclose(result.points[3, point, :2], sheet.tracks[3, point], atol=2)
        assert result.outliers.sum() == (point == wild)


@pytest.mark.parametrize("method", METHODS)
def test_known_rotations_come_back(figure, method):
    result = nncd.solve(figure.tracks, method=method, rotations=figure.rotations.reshape(-1, 3))
    np.testing.assert_array_equal(result.rotations, figure.rotations)
    assert np.sum(result.points[..., 2] * figure.points[..., 2]) > 0.9 * np.sum(
        figure.points[..., 2] ** 2
    )


def test_a_results_own_rotations_are_accepted_with_a_lost_frame():
    tracks = with_lost_point_and_frame(SMALL.tracks)
    rotations = nncd.solve(tracks).rotations
    np.testing.assert_array_equal(nncd.solve(tracks, rotations=rotations).rotations, rotations)
    with pytest.raises(ValueError, match="NaN for a frame"):
        nncd.solve(SMALL.tracks, rotations=rotations)


def test_a_result_that_misses_the_tracks_is_not_reliable():
    result = nncd.solve(SMALL.tracks, method="unified", penalty=nncd.penalties.Nuclear(1e5))
    assert not result.reliable
    assert "misses the tracks" in result.diagnostics.reason


@pytest.mark.parametrize(
    "sequence", [datasets.figure(80), datasets.sheet(30, 300)], ids=["keypoints", "dense"]
)
@pytest.mark.parametrize("kind", ["one high", "heavy tail", "half low"])
def test_uneven_confidence_does_not_spoil_clean_tracks(sequence, kind, rng):
    draws = rng.random(sequence.tracks.shape[:2])
    scores = {
        "one high": np.where(draws == draws.max(), 1, 0.01),
        "heavy tail": draws**4,
        "half low": np.where(draws > 0.5, 1, 0.01),
    }
    result = nncd.solve(sequence.tracks, confidence=scores[kind])
    assert metrics.camera_error(result.points, sequence.points) < 0.3 * metrics.flat_error(
        sequence.points
    )
    assert result.outliers[draws > 0.5].mean() < 0.01


def test_a_backend_on_an_unhashable_device_can_key_a_cache():
    assert len({Backend("cupy", np, []), Backend("cupy", np, [])}) == 1


def test_progress_reaches_every_stage(capsys):
    calls = []
    result = nncd.solve(SMALL.tracks, progress=lambda *call: calls.append(call))
    assert [stage for stage, share in calls if share == 0] == list(result.diagnostics.seconds)
    assert calls[-1] == ("points", 1.0)
    nncd.solve(SMALL.tracks, progress=True)
    assert "refinement" in capsys.readouterr().err


def _rolled(rng):
    turns = np.linalg.qr(rng.standard_normal((20, 2, 2)))[0]
    return rng.standard_normal((12, 2)) @ turns + rng.normal(0, 50, (20, 1, 2))


def _planar(rng, points=12):
    return datasets.film(np.tile(rng.standard_normal((points, 3)) * [1, 1, 0], (20, 1, 1)))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "make",
    [
        lambda rng: SMALL.tracks[0] + rng.standard_normal((20, 1, 2)),
        _rolled,
        lambda rng: (_rolled(rng) + 1000).astype(np.float32),
        lambda rng: _planar(rng).tracks,
        lambda rng: _planar(rng, 2000).tracks,
        lambda rng: _planar(rng, 30).with_missing(0.1).tracks,
        lambda rng: SMALL.tracks[:2],
        lambda rng: SMALL.tracks[:, :4],
        lambda rng: np.zeros((5, 8, 2)),
        lambda rng: np.full((5, 8, 2), np.nan),
    ],
)
def test_no_depth_is_an_error(method, make, rng):
    with pytest.raises(nncd.DegenerateInputError, match=r"no depth|too few"):
        nncd.solve(make(rng), method=method)


def _with(value):
    tracks = SMALL.tracks.copy()
    tracks[3, 4, 1] = value
    return tracks


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"W": np.ones((7, 9))}, "odd"),
        ({"W": np.ones((7, 9, 3))}, r"shape \(2F, P\)"),
        ({"W": [[1, 2], [3]]}, "not an array"),
        ({"W": "tracks.csv"}, "real numbers"),
        ({"W": SMALL.tracks + 0j}, "real numbers"),
        ({"W": _with(np.inf)}, "infinite"),
        ({"W": np.broadcast_to(1.0, (10**5, 10**7, 2))}, r"needs about [\d.]+ GB"),
        ({"mask": np.ones((19, 40))}, "mask must have shape"),
        ({"mask": np.full((40, 19), 2)}, "binary"),
        ({"mask": np.full((40, 19), np.nan)}, "binary"),
        ({"rank": 7}, "impossible"),
        ({"rank": 0}, "rank"),
        ({"rank": 2.5}, "rank"),
        ({"method": "best"}, "unknown method"),
        ({"backend": "torch"}, "unknown backend"),
        ({"iterations": 3}, "unknown option 'iterations'"),
        ({"shape": {"layers": 3}}, "ShapeOptions"),
        ({"penalty": nncd.penalties.RMu(1)}, "needs method"),
        ({"confidence": -np.ones((40, 19))}, "negative"),
        ({"confidence": np.ones(19)}, "confidence must have shape"),
        ({"rotations": 2 * SMALL.rotations}, "orthonormal"),
        ({"rotations": SMALL.rotations[1:]}, "rotations must have shape"),
        ({"intrinsics": np.ones((3, 3))}, "intrinsics"),
        ({"edges": [(0, 19)]}, "edge"),
        ({"dtype": int}, "dtype"),
        ({"seed": -1}, "seed"),
        ({"progress": "yes"}, "progress"),
    ],
)
def test_bad_input_names_its_cause(arguments, cause):
    with pytest.raises(nncd.InputError, match=cause):
        nncd.solve(**{"W": SMALL.tracks} | arguments)


@settings(max_examples=120)
@given(
    st.sampled_from(METHODS),
    st.sampled_from([3, 4, 9, 30]),
    st.sampled_from([5, 6, 11, 150]),
    st.sampled_from(["noise", "integers", "sheet", "duplicates", "spike", "line"]),
    st.sampled_from([0.0, 0.2, 0.7]),
    st.integers(0, 9),
)
def test_finite_input_never_gives_silent_nan(method, frames, points, kind, missing, seed):
    rng = np.random.default_rng(seed)
    tracks = datasets.sheet(frames, points, seed=seed).tracks
    if kind in ("noise", "integers", "line"):
        tracks = rng.standard_normal(tracks.shape) * [1, kind != "line"]
        tracks = np.round(tracks) if kind == "integers" else tracks
    tracks[:, 1] = tracks[:, 0 if kind == "duplicates" else 1]
    tracks[1, 2] *= 1e9 if kind == "spike" else 1
    try:
        result = nncd.solve(
            tracks, rng.random((frames, points)) >= missing, method=method, **QUICK[method]
        )
    except nncd.DegenerateInputError:
        assert missing or kind in ("spike", "line")
        return
    lost = np.zeros((frames, points), bool)
    lost[list(result.diagnostics.unsolved_frames)] = True
    lost[:, list(result.diagnostics.unsolved_points)] = True
    for array in (
        result.points[..., 2],
        result.shapes[..., 0],
        *[result.depth_std] * (method == "auto"),
    ):
        np.testing.assert_array_equal(~np.isfinite(array), lost)
