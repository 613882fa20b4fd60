"""The experiments of Valtonen Örnhag and Olsson (2020): Table 1, Figure 4 and shrinkage bias."""

import numpy as np

import nncd_core as nncd
from common import CMU, mocap, parser, plot, table
from nncd_core.penalties import Nuclear, RMu, Unified, WeightedNuclear

NAMES = ("nuclear", "weighted", "R_mu", "unified")


def penalties(mu, matrix):
    """The four penalties with the paper's own weights, which depend on the data's units."""
    inverse = 1 / (np.linalg.svdvals(matrix) + 1e-6)
    a = mu**0.5 * inverse
    return dict(
        zip(
            NAMES,
            (Nuclear(mu**0.5), WeightedNuclear(2 * a), RMu(mu), Unified(a, mu * inverse)),
            strict=True,
        )
    )


def instance(pattern, share, rng):
    truth = rng.standard_normal((32, 4)) @ rng.standard_normal((4, 512))
    lengths = np.where(rng.random(512) < 2 * share, rng.integers(2, 32, 512), 32)
    mask = (
        rng.random((32, 512)) >= share if pattern == "uniform" else np.arange(32)[:, None] < lengths
    )
    return mask * rng.normal(truth, 0.1), mask, truth


def missing_data(backend):
    panels, rng, columns = {}, np.random.default_rng(0), (*NAMES, "our weights", "auto")
    for pattern, shares in (
        ("uniform", (0, 0.2, 0.4, 0.6, 0.8)),
        ("tracking", (0, 0.1, 0.2, 0.3, 0.4, 0.5)),
    ):
        errors = np.zeros((len(shares), len(columns)))
        for row, share in enumerate(shares):
            for matrix, mask, truth in (instance(pattern, share, rng) for _ in range(20)):
                choices = [{"penalty": p} for p in penalties(512, matrix).values()] + [
                    {"method": "unified"},
                    {},
                ]
                fits = [
                    nncd.complete(matrix, mask, backend=backend, **choice).matrix
                    for choice in choices
                ]
                errors[row] += (
                    np.linalg.matrix_norm(np.array(fits) - truth) / np.linalg.norm(truth) / 20
                )
        table(f"Table 1, {pattern}: relative error", ["missing", *columns], np.c_[shares, errors])
        panels[pattern] = {name: (shares, own) for name, own in zip(columns, errors.T, strict=True)}
    plot("missing_data", panels, "share missing", "relative error")


def by_rank(results):
    """Each rank that occurred, with the figures of its best fit. Results are (rank, fit, other)."""
    return np.array(
        list({rank: (rank, *rest) for rank, *rest in sorted(results, reverse=True)}.values())[::-1]
    )


def shapes_against_rank(data, backend):
    fits, distances = {}, {}
    for name in CMU:
        truth, runs = mocap(data, name), {penalty: [] for penalty in NAMES}
        points = truth.points - truth.points.mean(axis=1, keepdims=True)
        lifted = (points[..., :2] @ truth.rotations).reshape(len(points), -1)
        for mu in np.geomspace(3000, 0.03, 11):
            for label, penalty in penalties(mu, lifted).items():
                known = {"rotations": truth.rotations, "penalty": penalty, "backend": backend}
                result = nncd.solve(
                    points[..., :2],
                    method="unified",
                    admm=nncd.AdmmOptions(tolerance=1e-4),
                    **known,
                )
                misses = result.points - points
                rank = np.linalg.matrix_rank(result.shapes.reshape(len(points), -1), rtol=1e-6)
                runs[label].append((rank, np.linalg.norm(misses[..., :2]), np.linalg.norm(misses)))
        curves = {label: by_rank(own) for label, own in runs.items()}
        fits[name] = {label: own[:, :2].T for label, own in curves.items()}
        distances[name] = {label: own[:, ::2].T for label, own in curves.items()}
        rows = (
            (label, ", ".join(f"{d:.3g} ({r:.0f})" for r, _, d in own))
            for label, own in curves.items()
        )
        table(f"Figure 4, {name}: distance to the truth (rank)", ["penalty", "distances"], rows)
    plot("fit_by_rank", fits, "rank", "data fit")
    plot("distance_by_rank", distances, "rank", "distance to the truth")


def shrinkage_bias(data, backend):
    """Shrinkage pulls missing points towards the origin, which a slope below 1 shows."""
    tracks = np.load(data / "tracks" / "giraffe.npz")["tracks"].astype(float)
    matrix = (tracks - np.nanmean(tracks, axis=(0, 1))).mT.reshape(-1, tracks.shape[1])
    matrix /= np.nanstd(matrix)
    seen, rng = ~np.isnan(matrix), np.random.default_rng(0)
    since = np.arange(len(matrix))[:, None] // 2 - rng.integers(len(tracks), size=matrix.shape[1])
    held, runs = seen & (since >= 0) & (since < len(tracks) // 6), {label: [] for label in NAMES}
    for mu in np.geomspace(300, 0.01, 10):
        for label, penalty in penalties(mu, np.where(seen & ~held, matrix, 0)).items():
            done = nncd.complete(matrix, seen & ~held, penalty=penalty, backend=backend)
            guess, wanted = done.matrix[held], matrix[held]
            runs[label].append(
                (done.rank, np.std(guess - wanted), guess @ wanted / (wanted @ wanted))
            )
    curves = {label: by_rank(own) for label, own in runs.items()}
    rows = (
        (label, int(r), e, f"{slope:.4f}") for label, own in curves.items() for r, e, slope in own
    )
    table("Giraffe, held-out gaps", ["penalty", "rank", "RMS error", "slope"], rows)
    errors = {label: own[:, :2].T for label, own in curves.items()}
    biases = {label: (own[:, 0], np.abs(1 - own[:, 2])) for label, own in curves.items()}
    plot("shrinkage_bias", {"RMS error": errors, "|1 − slope|": biases}, "rank", "on held-out gaps")


if __name__ == "__main__":
    arguments = parser(__doc__, data=True).parse_args()
    missing_data(arguments.backend)
    shapes_against_rank(arguments.data, arguments.backend)
    shrinkage_bias(arguments.data, arguments.backend)
