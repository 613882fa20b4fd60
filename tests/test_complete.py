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
