import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import nncd_core as nncd
from nncd_core._backend import to_host
from nncd_core.penalties import FixedRank, Nuclear, RMu

METHODS = ["auto", "unified"]


def problem(rng, shape=(32, 200), rank=4, noise=0.1, missing=0.4):
    truth = rng.standard_normal((shape[0], rank)) @ rng.standard_normal((rank, shape[1]))
    return truth + noise * rng.standard_normal(shape), rng.random(shape) > missing, truth


def error(done, truth):
    return np.linalg.norm(to_host(done.matrix) - truth) / np.linalg.norm(truth)


@pytest.mark.parametrize("method", METHODS)
def test_finds_rank_and_noise_on_every_backend(put, method, rng):
    matrix, mask, truth = problem(rng)
    given = put(np.where(mask, matrix, np.inf))
    done = nncd.complete(given, put(mask), method=method)
    assert type(done.matrix) is type(given)
    assert done.rank == 4
    assert error(done, truth) < 0.035
    assert done.noise == pytest.approx(0.1, rel=0.2)


@settings(max_examples=12)
@given(st.integers(0, 99), st.integers(1, 9), st.sampled_from([1e-30, 1.0, 1e30]), st.booleans())
def test_any_rank_units_and_orientation(seed, rank, unit, tall):
    matrix, mask, truth = problem(
        np.random.default_rng(seed), (150, 50) if tall else (50, 150), rank, 0.01
    )
    done = nncd.complete(np.where(mask, unit * matrix, np.nan))
    assert done.rank == rank
    assert error(done, unit * truth) < 0.01


@pytest.mark.parametrize("method", METHODS)
def test_noise_free_is_recovered(method, rng):
    matrix, mask, truth = problem(rng, noise=0)
    assert error(nncd.complete(matrix, mask, method=method), truth) < 2e-3


@pytest.mark.parametrize("method", METHODS)
def test_unseen_rows_and_columns_get_the_mean(method, rng):
    matrix, mask, _ = problem(rng)
    mask[3], mask[:, 5] = False, False
    done = nncd.complete(matrix + 10, mask, method=method)
    assert (done.unseen_rows, done.unseen_columns) == ((3,), (5,))
    np.testing.assert_allclose(done.matrix[3], np.delete(done.matrix, 3, 0).mean(axis=0))
    np.testing.assert_allclose(done.matrix[:, 5], np.delete(done.matrix, 5, 1).mean(axis=1))


@pytest.mark.parametrize(
    "options", [{"rank": 2}, {"rank": 2, "method": "unified"}, {"penalty": FixedRank(2)}]
)
def test_a_given_rank_is_kept(options, rng):
    done = nncd.complete(*problem(rng)[:2], **options)
    assert done.rank == np.linalg.matrix_rank(done.matrix) == 2


def test_a_given_penalty_reaches_its_closed_form(rng):
    matrix, _, _ = problem(rng, missing=0)
    for penalty in (Nuclear(20.0), RMu(100.0)):
        done = nncd.complete(matrix, penalty=penalty)
        assert error(done, penalty.prox_matrix(matrix, 1.0)) < 1e-3


def test_continuation_rescues_a_cold_start(rng):
    matrix, mask, truth = problem(rng, missing=0.6)
    warm, cold = (
        nncd.complete(matrix, mask, penalty=RMu(9.0), admm=nncd.AdmmOptions(continuation=on))
        for on in (True, False)
    )
    assert error(warm, truth) < 0.06 < error(cold, truth)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "matrix", [np.zeros((3, 4)), np.ones((1, 1)), np.full((4, 3), 7.0), np.ones((1, 5))]
)
def test_trivial_matrices(method, matrix):
    np.testing.assert_allclose(nncd.complete(matrix, method=method).matrix, matrix, atol=1e-2)


@pytest.mark.parametrize(
    ("matrix", "options", "cause"),
    [
        (np.ones(3), {}, "two dimensions"),
        (np.full((3, 3), np.nan), {}, "no entry"),
        (np.full((3, 3), np.inf), {}, "infinite"),
        (np.ones((3, 3)), {"mask": np.ones((3, 2))}, "mask has shape"),
        (np.ones((3, 3)), {"mask": np.full((3, 3), 0.5)}, "binary"),
        (np.ones((3, 3)), {"rank": 4}, "impossible"),
        (np.ones((3, 3)), {"rank": 1, "penalty": RMu(1)}, "not both"),
        (np.ones((3, 3)), {"method": "svd"}, "unknown method"),
        (np.broadcast_to(1.0, (10**6, 10**6)), {}, "needs about"),
    ],
)
def test_bad_input(matrix, options, cause):
    with pytest.raises(nncd.InputError, match=cause):
        nncd.complete(matrix, **options)


def test_admm_options_imply_admm(rng):
    matrix = rng.normal(size=(30, 2)) @ rng.normal(size=(2, 40))
    mask, options = rng.random(matrix.shape) < 0.7, nncd.AdmmOptions(final_iterations=3)
    implied, asked = (
        nncd.complete(matrix, mask, admm=options, method=m) for m in ("auto", "unified")
    )
    np.testing.assert_array_equal(implied.matrix, asked.matrix)


def column_error(done, truth):
    return np.sqrt(np.mean(((to_host(done.matrix) - truth) / truth.std(axis=0)) ** 2))


@settings(max_examples=20)
@given(st.integers(0, 99), st.sampled_from([5, -30, 9999, 1e200]), st.booleans())
def test_a_mistyped_cell_is_rejected(seed, typo, tall):
    matrix, mask, truth = problem(np.random.default_rng(seed), (150, 50) if tall else (50, 150))
    cell = np.argwhere(mask)[seed]
    matrix[*cell] += typo
    done = nncd.complete(matrix, mask)
    assert np.argwhere(done.outliers).tolist() == [cell.tolist()]
    assert error(done, truth) < 0.03
    assert (done.rank, done.noise) == (4, pytest.approx(0.1, rel=0.2))


def test_heavy_tails(rng):
    _, mask, truth = problem(rng, (200, 60))
    assert (
        column_error(nncd.complete(truth + 0.05 * rng.standard_cauchy(truth.shape), mask), truth)
        < 0.05
    )


@pytest.mark.parametrize("turned", [False, True])
def test_offsets_units_and_a_typo_together_on_every_backend(put, turned, rng):
    matrix, mask, truth = problem(rng, (200, 60))
    units, offsets = np.geomspace(1e-3, 1e3, 60), rng.normal(0, 1e6, 60)
    matrix, truth = (matrix + offsets) * units, (truth + offsets) * units
    matrix[9, 9], mask[9, 9] = 0, True
    turn = np.transpose if turned else np.asarray
    done = nncd.complete(put(turn(matrix)), put(turn(mask)))
    assert np.argwhere(turn(to_host(done.outliers))).tolist() == [[9, 9]]
    assert np.sqrt(np.mean(((turn(to_host(done.matrix)) - truth) / truth.std(axis=0)) ** 2)) < 0.04
    assert done.rank == 5


def test_a_given_rank_includes_the_offset(rng):
    matrix, mask, truth = problem(rng, (200, 60))
    done = nncd.complete(matrix + 1e4, mask, rank=3)
    assert done.rank == np.linalg.matrix_rank(done.matrix) == 3
    assert column_error(nncd.complete(matrix + 1e4, mask, rank=5), truth + 1e4) < 0.04


def test_a_large_row_and_a_noisy_column_are_no_mistakes(rng):
    matrix, mask, truth = problem(rng, (200, 60))
    matrix[7] += 40 * truth[7]
    matrix[:, 3] += rng.normal(size=200)
    done = nncd.complete(matrix, mask)
    assert not done.outliers.any()
    assert np.linalg.norm(done.matrix[7] - 41 * truth[7]) < 0.01 * np.linalg.norm(41 * truth[7])


@pytest.mark.parametrize("method", METHODS)
def test_parts_that_share_nothing(put, method, rng):
    matrix, _, _ = problem(rng, (30, 40), rank=2)
    mask = (np.arange(30)[:, None] < 20) == (np.arange(40) < 25)
    with pytest.warns(UserWarning, match="2 parts"):
        done = nncd.complete(put(matrix), put(mask), method=method)
    assert done.parts == (((*range(20),), (*range(25),)), ((*range(20, 30),), (*range(25, 40),)))
    estimate = to_host(done.matrix)
    np.testing.assert_allclose(estimate[25, :25], estimate[:20, :25].mean(axis=0))
    band = abs(np.arange(30)[:, None] - np.arange(40) * 0.75) < 4
    assert nncd.complete(put(matrix), put(band), method=method).parts == ()


@given(st.integers(0, 999), st.integers(2, 9), st.integers(2, 9))
def test_any_small_table_gives_finite_numbers(seed, height, width):
    rng = np.random.default_rng(seed)
    matrix = rng.choice([0, 0, 1, 2, 1e6, np.nan], (height, width))
    matrix[0, :], matrix[:, 0] = np.nan_to_num(matrix[0]), np.nan_to_num(matrix[:, 0])
    done = nncd.complete(matrix)
    assert np.isfinite(done.matrix).all()
    assert not np.any(done.outliers & np.isnan(matrix))


@given(st.integers(0, 2**32), st.integers(2, 5), st.integers(3, 4))
def test_a_tiny_table_is_not_taken_for_noise(seed, rows, columns):
    matrix = np.random.default_rng(seed).integers(1, 6, (rows, columns)).astype(float)
    matrix[0, 1] = matrix[1, 2] = np.nan
    misses = nncd.complete(matrix).matrix - matrix
    assert np.nanmean(misses**2) < 0.7 * np.nanmean(matrix**2)


def test_a_dask_matrix_is_computed(rng):
    matrix, mask, _ = problem(rng)
    done = nncd.complete(*map(pytest.importorskip("dask.array").from_array, (matrix, mask)))
    np.testing.assert_array_equal(done.matrix, nncd.complete(matrix, mask).matrix)
